// The speed of each stage of a model, on fixed work.
#pragma once

#include <optional>

#include "tasks/engine.h"

namespace gloam {

struct BenchOptions {
  int repeats = 3;
  std::vector<std::string> stages = {"encoder", "prefill", "decode"};
  Index prefill_tokens = 512;
  Index decode_tokens = 64;  // One at a time.
  Index context = 1;         // The tokens that decoding starts after.
};

// The median of the repeats.
struct StageSpeed {
  Index tokens = 0;  // As asked, or what the model's context allows.
  double seconds = 0;
  ExpertTraffic traffic;

  double tokens_per_second() const { return static_cast<double>(tokens) / seconds; }
};

inline constexpr int kProjectedCores = 16;

// How well the decoding of one token would spread over more cores. Memory's bandwidth is left out of it.
struct Scaling {
  double barriers = 0;
  double critical_path_seconds = 0;  // What runs on one thread, and the longest task before each barrier.
  double projected_seconds = 0;      // With the tasks before each barrier shared among kProjectedCores.
};

// What decoding one token asks of a GPU, as the mean of a few.
struct GpuToken {
  double dispatches = 0;
  double submissions = 0;
  double allocations = 0;
  double bytes_read = 0;
  double host_transfers = 0;
  double host_bytes = 0;
  Index resident_bytes = 0;  // The decoder's weights, any experts among them, and the sequence's cache.
};

// A stage that did not run is absent.
struct Speeds {
  int threads = 0;
  std::string instruction_set;
  double load_seconds = 0;
  std::optional<StageSpeed> encoder;  // One 30 s window, with its front end.
  std::optional<StageSpeed> prefill;
  std::optional<StageSpeed> decode;
  std::optional<Scaling> scaling;  // Only where gloam's own threads do the work.
  std::optional<GpuToken> gpu;
};

// Tokens are random, and new in each repeat, so that no expert is favoured.
Speeds measure_speeds(const OpenModel& model, const RuntimeOptions& options, const BenchOptions& bench,
                      Watcher& watcher);

}  // namespace gloam
