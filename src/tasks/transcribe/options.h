// What a caller may ask of one transcription.
#pragma once

#include "tasks/option.h"
#include "tasks/transcribe/languages.h"

namespace gloam {

struct TranscribeOptions {
  const Language* language = nullptr;  // Null to detect it.
  std::vector<std::string> hot_words;
  std::string prompt;
  float temperature = 0;
  std::optional<std::uint64_t> seed;
  Index max_tokens = 0;  // 0 for a cap that follows from a piece's length.
};

Options options_of(TranscribeOptions& options);

}  // namespace gloam
