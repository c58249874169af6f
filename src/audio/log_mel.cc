#include "audio/log_mel.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace gloam {
namespace {

constexpr Index kSpectrumBins = kFrameSamples / 2 + 1;
constexpr float kLogFloor = -10;
constexpr float kDynamicRange = 8;  // In powers of ten.
constexpr Index kFramesPerTask = 100;

// Slaney's scale: linear up to 1 kHz, which is 15 mel, and logarithmic above.
double mel_of(double hertz) {
  return hertz < 1000 ? 3 * hertz / 200 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}
double hertz_of(double mel) { return mel < 15 ? 200 * mel / 3 : 1000 * std::exp((mel - 15) * std::log(6.4) / 27); }

// The padded window is mirrored at both ends, without repeating the edge.
double sample_at(std::span<const float> samples, Index index) {
  index = index >= kWindowSamples ? 2 * (kWindowSamples - 1) - index : std::abs(index);
  return index < std::ssize(samples) ? samples[index] : 0;
}

}  // namespace

LogMel::LogMel(Index bins) : fourier_(kFrameSamples), hann_(kFrameSamples), filters_(bins) {
  for (Index n = 0; n < kFrameSamples; ++n) {
    hann_[n] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(n) / kFrameSamples);
  }
  const double mel_step = mel_of(kSampleRate / 2.0) / static_cast<double>(bins + 1);
  for (Index index = 0; index < bins; ++index) {
    const auto edge = [&](Index offset) { return hertz_of(mel_step * static_cast<double>(index + offset)); };
    const double low = edge(0);
    const double centre = edge(1);
    const double high = edge(2);
    Filter& filter = filters_[index];
    for (Index bin = 0; bin < kSpectrumBins; ++bin) {
      const double hertz = static_cast<double>(bin) * kSampleRate / kFrameSamples;
      const double height = std::min((hertz - low) / (centre - low), (high - hertz) / (high - centre));
      if (height <= 0) continue;
      if (filter.weights.empty()) filter.first_bin = bin;
      filter.weights.push_back(height * 2 / (high - low));
    }
  }
}

Matrix LogMel::compute(std::span<const float> samples, ThreadPool& pool) const {
  Matrix features(kWindowFrames, std::ssize(filters_));
  std::ranges::fill(features.values, kLogFloor);  // What frames of padding alone come to.
  const Index frames = std::min(kWindowFrames, round_up(ceil_div(std::ssize(samples) + kFrameSamples, kHopSamples), 2));
  pool.run(ceil_div(frames, kFramesPerTask), [&](Index task, int /*thread*/) {
    compute_frames(samples, task * kFramesPerTask, std::min(frames, (task + 1) * kFramesPerTask), features);
  });
  const float floor = std::ranges::max(features.values) - kDynamicRange;
  for (float& value : features.values) value = (std::max(value, floor) + 4) / 4;
  return features;
}

// Frames are real, so two share a transform, as its real and imaginary parts.
void LogMel::compute_frames(std::span<const float> samples, Index first, Index end, Matrix& features) const {
  std::vector<Fourier::Complex> pair(kFrameSamples);
  std::vector<Fourier::Complex> scratch;
  for (Index frame = first; frame < end; frame += 2) {
    const Index start = frame * kHopSamples - kFrameSamples / 2;
    for (Index n = 0; n < kFrameSamples; ++n) {
      pair[n] = hann_[n] * Fourier::Complex(sample_at(samples, start + n), sample_at(samples, start + kHopSamples + n));
    }
    fourier_.transform(pair, scratch);
    for (const Index part : {0, 1}) {
      std::array<double, kSpectrumBins> power;
      for (Index bin = 0; bin < kSpectrumBins; ++bin) {
        const Fourier::Complex mirror = std::conj(pair[(kFrameSamples - bin) % kFrameSamples]);
        const Fourier::Complex twice = part == 0 ? pair[bin] + mirror : pair[bin] - mirror;
        power[bin] = (twice.real() * twice.real() + twice.imag() * twice.imag()) / 4;
      }
      float* out = features.row(frame + part);
      for (const Filter& filter : filters_) {
        double sum = 0;
        for (Index i = 0; i < std::ssize(filter.weights); ++i) sum += filter.weights[i] * power[filter.first_bin + i];
        *out++ = std::max(kLogFloor, std::log10(static_cast<float>(sum)));
      }
    }
  }
}

}  // namespace gloam
