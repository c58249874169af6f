// Whisper's front end, which GLM-ASR and GLM-TTS's speech tokenizer share.
#pragma once

#include <vector>

#include "audio/filter_bank.h"
#include "audio/source.h"

namespace gloam {

inline constexpr Index kHopSamples = 160;
inline constexpr Index kFrameSamples = 400;
inline constexpr Index kWindowFrames = kWindowSamples / kHopSamples;

class LogMel {
 public:
  explicit LogMel(Index bins);

  // Samples, padded with silence to `length` -> [length / 160, bins].
  Matrix compute(std::span<const float> samples, ThreadPool& pool, Index length = kWindowSamples) const;

 private:
  std::vector<double> hann_;
  FilterBank filters_;
};

}  // namespace gloam
