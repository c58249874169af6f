#include "audio/voice_spectra.h"

#include <cmath>
#include <limits>
#include <numeric>

#include "audio/log_mel.h"

namespace gloam {
namespace {

constexpr Index kBins = 80;
constexpr Index kSpeechFrame = 4 * kSpeechHop;
constexpr float kLeastMagnitude = 1e-5F;
constexpr Index kKaldiTransform = 512;
constexpr double kPreEmphasis = 0.97;
constexpr double kPoveyPower = 0.85;

}  // namespace

Matrix speech_mel(std::span<const float> samples, ThreadPool& pool) {
  const std::vector<double> window = hann_window(kSpeechFrame);
  const auto write_frame = [&](Index frame, std::span<double> out) {
    const Index start = frame * kSpeechHop - (kSpeechFrame - kSpeechHop) / 2;
    for (Index n = 0; n < kSpeechFrame; ++n)
      out[n] = window[n] * mirrored_sample(samples, std::ssize(samples), start + n);
  };
  const FilterBank filters(kBins, FilterBank::Scale::kSlaney, kSpeechRate, kSpeechFrame,
                           FilterBank::Spectrum::kMagnitude);
  Matrix mel = filters.apply(std::ssize(samples) / kSpeechHop, write_frame, pool);
  for (float& value : mel.values) value = std::log(std::max(value, kLeastMagnitude));
  return mel;
}

Matrix speaker_fbank(std::span<const float> samples, ThreadPool& pool) {
  std::vector<double> window = hann_window(kFrameSamples - 1);  // With a last zero, that is the symmetric one.
  for (double& height : window) height = std::pow(height, kPoveyPower);
  const auto write_frame = [&](Index frame, std::span<double> out) {
    const std::span<const float> part = samples.subspan(frame * kHopSamples, kFrameSamples);
    const double mean = std::accumulate(part.begin(), part.end(), 0.0) / kFrameSamples;
    for (Index n = 1; n < std::ssize(window); ++n)
      out[n] = window[n] * (part[n] - mean - kPreEmphasis * (part[n - 1] - mean));
  };
  const FilterBank filters(kBins, FilterBank::Scale::kKaldi, kSampleRate, kKaldiTransform,
                           FilterBank::Spectrum::kPower);
  Matrix fbank = filters.apply(1 + (std::ssize(samples) - kFrameSamples) / kHopSamples, write_frame, pool);
  std::vector<double> sums(kBins);
  for (Index i = 0; i < std::ssize(fbank.values); ++i)
    sums[i % kBins] += fbank.values[i] = std::log(std::max(fbank.values[i], std::numeric_limits<float>::epsilon()));
  for (Index i = 0; i < std::ssize(fbank.values); ++i)
    fbank.values[i] -= static_cast<float>(sums[i % kBins] / static_cast<double>(fbank.rows));
  return fbank;
}

}  // namespace gloam
