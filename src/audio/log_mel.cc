#include "audio/log_mel.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace gloam {
namespace {

constexpr float kLogFloor = -10;
constexpr float kDynamicRange = 8;  // In powers of ten.

Index checked_bins(Index bins) {
  constexpr Index kMaxBins = 1024;
  if (bins > kMaxBins) fail("the model claims {} mel bins, and the limit is {}", bins, kMaxBins);
  return bins;
}

}  // namespace

LogMel::LogMel(Index bins)
    : hann_(hann_window(kFrameSamples)),
      filters_(checked_bins(bins), FilterBank::Scale::kSlaney, kSampleRate, kFrameSamples,
               FilterBank::Spectrum::kPower) {}

Matrix LogMel::compute(std::span<const float> samples, ThreadPool& pool, Index length) const {
  const auto write_frame = [&](Index frame, std::span<double> out) {
    for (Index n = 0; n < kFrameSamples; ++n)
      out[n] = hann_[n] * mirrored_sample(samples, length, frame * kHopSamples - kFrameSamples / 2 + n);
  };
  const Index frames = length / kHopSamples;
  Matrix features =
      filters_.apply(std::min(frames, ceil_div(std::ssize(samples) + kFrameSamples, kHopSamples)), write_frame, pool);
  for (float& value : features.values) value = std::max(kLogFloor, std::log10(value));
  features.rows = frames;
  features.values.resize(frames * features.channels, kLogFloor);  // What frames of padding alone come to.
  const float floor = std::ranges::max(features.values) - kDynamicRange;
  for (float& value : features.values) value = (std::max(value, floor) + 4) / 4;
  return features;
}

}  // namespace gloam
