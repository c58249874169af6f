// What a caller may ask of one transcription.
#pragma once

#include "audio/source.h"
#include "tasks/option.h"
#include "tasks/transcribe/languages.h"
#include "tasks/transcribe/output/formats.h"
#include "tasks/transcribe/output/subtitles.h"
#include "text/chinese_script.h"

namespace gloam {

inline constexpr Index kMostScriptBytes = 4'000'000;

struct SpeakerChoice {
  enum class Mode : std::uint8_t { kNone, kByVoice, kByChannel };
  Mode mode = Mode::kNone;
  Index count = 0;  // 0 for as many as there seem to be.
};

struct TranscribeOptions {
  const Language* language = nullptr;  // Null to detect it.
  ChineseScript chinese_script = ChineseScript::kAsWritten;
  bool translates = false;
  std::vector<std::string> hot_words;
  std::string prompt;
  std::string script;  // If set, it is timed in place of what was heard.
  bool detects_speech = true;
  bool word_times = false;
  SpeakerChoice speakers;
  Index beams = 1;
  float temperature = 0;
  std::optional<std::uint64_t> seed;
  Index max_tokens = 0;  // 0 for a cap that follows from a piece's length.
  SoundChoice sound;
  SubtitleStyle subtitles;

  // Not an option: the caller will write subtitles, so words need times, which may be estimates if need be.
  bool for_subtitles = false;

  bool needs_words() const {
    return word_times || for_subtitles || speakers.mode != SpeakerChoice::Mode::kNone || !script.empty();
  }

  // Turns on what a transcript in this format cannot do without.
  void prepare_for(TranscriptFormat format);

  // Throws for options that contradict each other.
  void check() const;
};

Options options_of(TranscribeOptions& options);

}  // namespace gloam
