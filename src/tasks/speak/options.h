// What a caller may ask of one narration, apart from its text and its voice.
#pragma once

#include "generate/sampler.h"
#include "tasks/option.h"

namespace gloam {

enum class Streaming : std::uint8_t {
  kPieces,  // Each piece once it is finished.
  kChunks,  // Sooner, for nearly twice the work, and not quite the same sound.
};

struct SpeakOptions {
  Sampling sampling = {.temperature = 1, .top_k = 25, .top_p = 0.8F, .repetition = Sampling::Repetition()};
  // The bounds on a piece's codes, for each token of its text.
  double least_codes_per_token = 2;
  double most_codes_per_token = 20;
  Index max_codes = 0;  // If set, it replaces the upper bound.
  Index steps = 10;
  double speed = 1;
  double noise = 1;
  Streaming streaming = Streaming::kPieces;

  // Throws for options that contradict each other.
  void check() const;
};

Options options_of(SpeakOptions& options);

}  // namespace gloam
