// The speed of each stage of a model, on fixed work.
#pragma once

#include <optional>
#include <string>

#include "tasks/engine.h"

namespace gloam {

struct BenchOptions {
  int repeats = 3;
  std::vector<std::string> stages = {"encoder", "prefill", "decode"};
};

// Each figure is the median of the repeats, and is absent for a stage that did not run.
struct Speeds {
  int threads = 0;
  std::string instruction_set;
  double load_seconds = 0;
  std::optional<double> encoder_seconds;  // One 30 s window, with its front end.
  Index prefill_tokens = 0;               // 512, or what the model's context allows.
  std::optional<double> prefill_tokens_per_second;
  Index decode_tokens = 0;  // 64, one at a time, after a prompt of one token.
  std::optional<double> decode_tokens_per_second;
};

Speeds measure_speeds(const OpenModel& model, const EngineOptions& options, const BenchOptions& bench,
                      Watcher& watcher);

}  // namespace gloam
