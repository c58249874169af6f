// What a transcription is made of.
#pragma once

#include <string>
#include <vector>

#include "base/types.h"
#include "tasks/transcribe/languages.h"

namespace gloam {

// With its punctuation. In a script without spaces, each character is a word.
struct Word {
  std::size_t first_byte = 0;  // In its segment's text.
  std::size_t end_byte = 0;
  double start = 0;
  double end = 0;
};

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
  const Language* language = nullptr;

  std::vector<Word> words;  // Empty unless their times were asked for.
  std::string speaker;      // "A", "B" and so on, if speakers were asked for.

  std::string_view text_of(const Word& word) const {
    return std::string_view(text).substr(word.first_byte, word.end_byte - word.first_byte);
  }
};

struct RecordingSummary {
  double seconds = 0;
  std::string language;  // That of most of the speech, in lower-case English, or "unknown".
};

}  // namespace gloam
