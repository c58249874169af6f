// What a transcription is made of.
#pragma once

#include <string>

#include "base/types.h"

namespace gloam {

struct Segment {
  // Seconds on the recording's own timeline.
  double start = 0;
  double end = 0;
  double piece_start = 0;

  std::string text;  // Trimmed, on one line, and never empty.
  Tokens tokens;     // With Whisper's timestamp tokens.

  // Of the whole piece that the segment came from.
  double mean_log_probability = 0;
  double no_speech_probability = 0;
};

struct RecordingSummary {
  double seconds = 0;
  std::string language;  // Its name in lower-case English, or "unknown".
};

}  // namespace gloam
