// Holds what a model wrote for a piece against the speech that was detected in it.
#pragma once

#include "generate/request.h"
#include "tasks/transcribe/protocol.h"

namespace gloam {

// Positions and times are the piece's.
struct Verdict {
  // Speech that has no words, or only doubtful ones.
  struct Gap {
    Index from;
    Index to;
    std::vector<Segment> doubtful;
  };

  std::vector<Segment> sound;  // Trimmed to their speech. Any that were invented for noise are gone.
  std::vector<Gap> gaps;
  bool loops = false;  // One segment came again and again. Only its first is kept.
};

Verdict judge(const Generation& generation, const Protocol& protocol, const Decoding& decoding);

}  // namespace gloam
