// The speed of each stage of a model, on fixed work.
#pragma once

#include <optional>
#include <string>

#include "tasks/engine.h"

namespace gloam {

// Each figure is the median of the repeats.
struct Speeds {
  int threads = 0;
  std::string instruction_set;
  double load_seconds = 0;
  std::optional<double> encoder_seconds;  // One 30 s window, with its front end.
  Index prefill_tokens = 0;               // 512, or what the model's context allows.
  double prefill_tokens_per_second = 0;
  Index decode_tokens = 0;  // 64, one at a time, after a prompt of one token.
  double decode_tokens_per_second = 0;
};

Speeds measure_speeds(const OpenModel& model, const EngineOptions& options, int repeats, Watcher& watcher);

}  // namespace gloam
