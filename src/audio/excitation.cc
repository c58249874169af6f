#include "audio/excitation.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "audio/filter_bank.h"

namespace gloam {
namespace {

constexpr float kLowestVoicedHertz = 10;
constexpr float kAmplitude = 0.1F;
constexpr float kVoicedNoise = 0.003F;
constexpr Index kSize = 16;
constexpr Index kBins = kSize / 2 + 1;
constexpr float kLargestMagnitude = 100;
constexpr float kLoudestSample = 0.99F;
constexpr double kTurn = 2 * std::numbers::pi;

// For each place in a frame, the window times each bin's cosine, and then times its negated sine.
Matrix windowed_waves() {
  const std::vector<double> window = hann_window(kSize);
  Matrix waves(kSize, 2 * kBins);
  for (Index n = 0; n < kSize; ++n) {
    for (Index bin = 0; bin < kBins; ++bin) {
      const double angle = kTurn * static_cast<double>(n * bin) / kSize;
      waves.row(n)[bin] = static_cast<float>(window[n] * std::cos(angle));
      waves.row(n)[kBins + bin] = static_cast<float>(-window[n] * std::sin(angle));
    }
  }
  return waves;
}

}  // namespace

// Phases are doubles: floats would have drifted audibly after ten seconds.
void excite(std::span<const float> pitch, Matrix& noise) {
  const Index frames = std::ssize(pitch);
  std::vector<double> turns(frames);  // By each frame's middle.
  for (Index harmonic = 0; harmonic < kHarmonicCount; ++harmonic) {
    for (Index frame = 0; frame < frames; ++frame) {
      const double per_sample = std::fmod(static_cast<double>(harmonic + 1) * pitch[frame] / kSpeechRate, 1);
      turns[frame] = (frame > 0 ? turns[frame - 1] : 0) + kSpeechHop * per_sample;
    }
    for (Index n = 0; n < noise.rows; ++n) {
      float& value = noise.row(n)[harmonic];
      if (!(pitch[n / kSpeechHop] > kLowestVoicedHertz)) {
        value *= kAmplitude / 3;
        continue;
      }
      const double place = std::max((static_cast<double>(n) + 0.5) / kSpeechHop - 0.5, 0.0);
      const auto before = static_cast<Index>(place);
      const double phase =
          std::lerp(turns[before], turns[std::min(before + 1, frames - 1)], place - static_cast<double>(before));
      value = kVoicedNoise * value + kAmplitude * std::sin(static_cast<float>(kTurn * (phase - std::floor(phase))));
    }
  }
}

Matrix short_spectrum(std::span<const float> samples) {
  const Matrix waves = windowed_waves();
  Matrix spectrum(std::ssize(samples) / kSpectrumHop + 1, 2 * kBins);
  for (Index row = 0; row < spectrum.rows; ++row) {
    for (Index n = 0; n < kSize; ++n) {
      const auto sample =
          static_cast<float>(mirrored_sample(samples, std::ssize(samples), row * kSpectrumHop + n - kSize / 2));
      for (Index c = 0; c < 2 * kBins; ++c) spectrum.row(row)[c] += sample * waves.row(n)[c];
    }
  }
  return spectrum;
}

std::vector<float> samples_from_spectrum(const Matrix& spectrum) {
  const Matrix waves = windowed_waves();
  std::vector<float> samples((spectrum.rows - 1) * kSpectrumHop);
  std::vector<float> weights(samples.size());
  for (Index row = 0; row < spectrum.rows; ++row) {
    std::array<float, 2 * kBins> parts{};
    for (Index bin = 0; bin < kBins; ++bin) {
      // The inner bins stand for their mirror images too.
      const float share = (bin == 0 || bin == kBins - 1 ? 1.0F : 2.0F) / kSize;
      const float magnitude = share * std::min(std::exp(spectrum.row(row)[bin]), kLargestMagnitude);
      const float phase = std::sin(spectrum.row(row)[kBins + bin]);
      parts[bin] = magnitude * std::cos(phase);
      parts[kBins + bin] = magnitude * std::sin(phase);
    }
    for (Index n = 0; n < kSize; ++n) {
      const Index at = row * kSpectrumHop + n - kSize / 2;
      if (at < 0 || at >= std::ssize(samples)) continue;
      for (Index c = 0; c < 2 * kBins; ++c) samples[at] += parts[c] * waves.row(n)[c];
      weights[at] += waves.row(n)[0] * waves.row(n)[0];
    }
  }
  for (std::size_t at = 0; at < samples.size(); ++at)
    samples[at] = std::clamp(samples[at] / weights[at], -kLoudestSample, kLoudestSample);
  return samples;
}

}  // namespace gloam
