// Cuts segments into cues that can be read as they pass.
#pragma once

#include <string>
#include <vector>

#include "tasks/transcribe/segment.h"

namespace gloam {

inline constexpr double kLongestCueSeconds = 7;

struct SubtitleStyle {
  Index line_width = 42;  // In columns, of which a Chinese character takes two.
  Index lines = 2;
  double reading_speed = 17;  // Columns a second.
};

struct Cue {
  double start = 0;
  double end = 0;
  std::vector<std::string> lines;
  std::string speaker;
};

// Cues and lines break at the ends of phrases where they can. A cue lasts for as long as its words are said. If the
// segment has no words, their times are estimated. The first line leaves `indent` columns free.
std::vector<Cue> cues_of(Segment segment, const SubtitleStyle& style, Index indent = 0);

// Whether a cue may span two segments: the first breaks off in the midst of a phrase, or alone it would only flash by.
bool belong_together(const Segment& first, const Segment& second);

// The time at which a cue should go: late enough to be read, but a little before the next one comes.
double lingering_end(const Cue& cue, double next_start, const SubtitleStyle& style);

}  // namespace gloam
