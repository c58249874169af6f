#include "core/support.h"

#include <cmath>
#include <cstdlib>

namespace gloam {
namespace {

class TokenCache : public KvCache {
 public:
  Index length() const override { return std::ssize(tokens); }
  void trim(Index length) override { tokens.resize(length); }
  std::unique_ptr<KvCache> fork(Index length) const override {
    auto other = std::make_unique<TokenCache>(*this);
    other->trim(length);
    return other;
  }

  Tokens tokens;
  float audio = 0;
};

}  // namespace

float worst_error(Rows result, const Matrix& expected) {
  if (result.count() != expected.rows || result.channels != expected.channels) return INFINITY;
  float worst = 0;
  for (std::size_t i = 0; i < expected.values.size(); ++i) {
    const float error = std::abs(result.values[i] - expected.values[i]) / (1 + std::abs(expected.values[i]));
    if (!(error <= worst)) worst = std::isnan(error) ? INFINITY : error;
  }
  return worst;
}

TemporaryFolder::TemporaryFolder() {
  std::string name = fs::temp_directory_path() / "gloam-test-XXXXXX";
  path_ = mkdtemp(name.data());
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::unique_ptr<KvCache> ScriptedProgram::new_cache() { return std::make_unique<TokenCache>(); }

void ScriptedProgram::run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& /*tracer*/) {
  watcher.poll();
  logits_.clear();
  rows_run.emplace_back();
  for (const Sequence& sequence : batch) {
    auto& cache = static_cast<TokenCache&>(*sequence.cache);
    const std::span<const TokenId> ids = sequence.inputs[0].on_host<TokenId>();
    cache.tokens.insert(cache.tokens.end(), ids.begin(), ids.end());
    if (sequence.inputs[1].rows > 0) cache.audio = sequence.inputs[1].on_host()[0];
    rows_run.back().push_back(sequence.inputs[0].rows);
    std::vector<float>& logits = logits_.emplace_back();
    for (Index end = cache.length() - sequence.chosen_rows + 1; end <= cache.length(); ++end) {
      const std::vector<float> row = script_(Tokens(cache.tokens.begin(), cache.tokens.begin() + end), cache.audio);
      vocabulary_ = std::ssize(row);
      logits.insert(logits.end(), row.begin(), row.end());
    }
  }
}

std::vector<float> certainly(TokenId token, Index vocabulary) {
  std::vector<float> logits(vocabulary);
  logits[token] = 100;
  return logits;
}

}  // namespace gloam
