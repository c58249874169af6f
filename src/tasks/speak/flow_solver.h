// Speech codes to a mel, by following the flow from noise.
#pragma once

#include "tasks/speak/noise.h"
#include "tasks/speak/voice_features.h"

namespace gloam {

// When codes come in chunks, each run goes over all of them so far. A chunk is spoken without its last codes, which
// only look ahead.
struct Chunking {
  Index codes;
  Index look_ahead;
};
inline constexpr std::array<Chunking, 3> kChunkings = {{{25, 12}, {50, 25}, {200, 100}}};  // The last repeats.

// What such a run leaves for the next, so that frames which have been heard keep their course.
struct FlowHistory {
  std::vector<Matrix> before_step;
  Index unsettled_frames = 0;  // At its end. The caller sets it.
};

class FlowSolver {
 public:
  FlowSolver(LoadedModel& model, Watcher& watcher);

  // What stays the same for a voice: two rows for each step, with the speaker and without.
  Matrix modulation(const VoiceFeatures& voice, Index steps, Watcher& watcher);

  // The frames of `codes`, without those of the voice that they continue.
  Matrix solve(const VoiceFeatures& voice, const Matrix& modulation, std::span<const TokenId> codes, const Noise& noise,
               Watcher& watcher, FlowHistory* history = nullptr);

 private:
  std::array<Matrix, 2> contexts(const VoiceFeatures& voice, std::span<const TokenId> codes, Watcher& watcher);

  std::unique_ptr<Program> modulation_;
  std::unique_ptr<Program> context_;
  std::unique_ptr<Program> velocity_;
};

}  // namespace gloam
