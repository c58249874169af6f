// Whisper's front end, which GLM-ASR shares.
#pragma once

#include <vector>

#include "audio/fourier.h"
#include "audio/source.h"
#include "base/thread_pool.h"

namespace gloam {

inline constexpr Index kHopSamples = 160;
inline constexpr Index kFrameSamples = 400;
inline constexpr Index kWindowFrames = kWindowSamples / kHopSamples;

class LogMel {
 public:
  explicit LogMel(Index bins);

  // Up to 30 s of samples, padded with silence to that length -> [3000, bins].
  Matrix compute(std::span<const float> samples, ThreadPool& pool) const;

 private:
  // A triangle over the spectrum.
  struct Filter {
    Index first_bin = 0;
    std::vector<double> weights;
  };

  void compute_frames(std::span<const float> samples, Index first, Index end, Matrix& features) const;

  Fourier fourier_;
  std::vector<double> hann_;
  std::vector<Filter> filters_;
};

}  // namespace gloam
