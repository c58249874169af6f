#include "core/support.h"

#include <hwy/targets.h>

#include <cstdlib>

namespace gloam {
namespace {

class TokenCache : public Cache {
 public:
  Index length() const override { return std::ssize(tokens); }
  void trim(Index length) override { tokens.resize(length); }
  std::unique_ptr<Cache> fork(Index length) const override {
    auto other = std::make_unique<TokenCache>(*this);
    other->trim(length);
    return other;
  }

  Tokens tokens;
  float audio = 0;
};

}  // namespace

void for_each_instruction_set(const std::function<void()>& body) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

TemporaryFolder::TemporaryFolder() {
  std::string name = fs::temp_directory_path() / "gloam-test-XXXXXX";
  path_ = mkdtemp(name.data());
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

std::unique_ptr<Cache> ScriptedProgram::new_cache() { return std::make_unique<TokenCache>(); }

void ScriptedProgram::run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& /*tracer*/) {
  watcher.poll();
  logits_.clear();
  rows_run.emplace_back();
  for (const Sequence& sequence : batch) {
    auto& cache = static_cast<TokenCache&>(*sequence.cache);
    const auto* ids = static_cast<const TokenId*>(sequence.inputs[0].data);
    cache.tokens.insert(cache.tokens.end(), ids, ids + sequence.inputs[0].rows);
    if (sequence.inputs[1].rows > 0) cache.audio = *static_cast<const float*>(sequence.inputs[1].data);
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
