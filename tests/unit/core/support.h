// What the unit tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "core/random.h"
#include "graph/program.h"

namespace gloam {

// Matches a function that throws an Error whose message holds `text`.
inline auto fails_with(const std::string& text) { return testing::ThrowsMessage<Error>(testing::HasSubstr(text)); }

// Relative to 1 plus the expected value's size. It is infinite if the shapes differ, or for a NaN.
float worst_error(Rows result, const Matrix& expected);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const fs::path& path() const { return path_; }
  Index entries() const { return std::distance(fs::directory_iterator(path_), {}); }

 private:
  fs::path path_;
};

class RecordingWatcher : public Watcher {
 public:
  void poll() override {
    if (polls_left-- == 0) throw Cancelled();
  }
  void warn(std::string_view message) override { warnings.emplace_back(message); }

  Index polls_left = -1;  // Negative for no limit.
  std::vector<std::string> warnings;
};

// A decoder whose logits are a function of each sequence's tokens so far, and of its first audio value.
class ScriptedProgram : public Program {
 public:
  using Script = std::function<std::vector<float>(const Tokens& tokens, float audio)>;
  explicit ScriptedProgram(Script script) : script_(std::move(script)) {}

  std::unique_ptr<KvCache> new_cache() override;
  void run(std::span<const Sequence> batch, Watcher& watcher, const Tracer& tracer) override;
  Rows output(Index sequence, int /*index*/) override { return {logits_[sequence], vocabulary_}; }

  std::vector<std::vector<Index>> rows_run;  // [run][sequence]

 private:
  Script script_;
  std::vector<std::vector<float>> logits_;
  Index vocabulary_ = 1;
};

// Logits that leave no doubt.
std::vector<float> certainly(TokenId token, Index vocabulary);

}  // namespace gloam
