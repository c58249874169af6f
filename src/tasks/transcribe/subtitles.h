// Cuts segments into cues that can be read as they pass.
#pragma once

#include <string>
#include <vector>

#include "tasks/transcribe/segment.h"

namespace gloam {

inline constexpr Index kCueLineColumns = 42;
inline constexpr double kLongestCueSeconds = 7;

struct Cue {
  double start = 0;
  double end = 0;
  std::vector<std::string> lines;  // One or two.
};

// Breaks fall between words, and after punctuation where there is some near. The times of a break inside the segment
// are estimated from the length of the text on each side.
std::vector<Cue> cues_of(const Segment& segment);

}  // namespace gloam
