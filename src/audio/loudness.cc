#include "audio/loudness.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace gloam {
namespace {

constexpr Index kFrame = kSampleRate / 100;
constexpr float kHighPassPole = 0.95F;  // Drops rumble and offsets below about 130 Hz.

constexpr double kSilentPower = 1e-9;       // -90 dBFS: one step of 16-bit audio.
constexpr Index kSwellFrames = 10;          // About a syllable.
constexpr double kLeastSwell = 1.6;         // 2 dB. Over a syllable's length, steady noise varies by less than 1.
constexpr float kVoicedShare = 0.02F;       // Within 17 dB of the loud frames.
constexpr Index kPauseFrames = 30;          // Longer than the stops inside words.
constexpr double kDecibelsPerSecond = 0.4;  // How much quieter a pause must be to be worth a shorter piece.

}  // namespace

Loudness::Loudness(std::span<const float> samples) : samples_(std::ssize(samples)), power_(ceil_div(samples_, kFrame)) {
  if (samples.empty()) return;
  float previous = samples[0];
  float filtered = 0;
  for (Index i = 0; i < samples_; ++i) {
    // The tiny term keeps digital silence from decaying into denormal numbers, which are slow.
    filtered = kHighPassPole * filtered + (samples[i] - previous) + 1e-12F;
    previous = samples[i];
    power_[i / kFrame] += filtered * filtered / kFrame;
  }
  // Each frame counts by its amplitude, so the reference is the level of the sound however much silence surrounds it.
  double weighted = 0;
  double weights = 0;
  for (const float power : power_) {
    weighted += std::sqrt(power) * std::log(power);
    weights += std::sqrt(power);
  }
  voiced_power_ = kVoicedShare * static_cast<float>(std::exp(weighted / weights));
}

double Loudness::mean_power(Index first_frame, Index end_frame) const {
  first_frame = std::max<Index>(first_frame, 0);
  end_frame = std::min(end_frame, std::ssize(power_));
  return std::accumulate(power_.begin() + first_frame, power_.begin() + end_frame, 0.0) /
         static_cast<double>(end_frame - first_frame);
}

Index Loudness::first_sound(Index from, Index to) const {
  for (Index frame = ceil_div(from, kFrame); frame < std::min(to / kFrame, std::ssize(power_)); ++frame) {
    if (power_[frame] > kVoicedShare * voiced_power_) return frame * kFrame;
  }
  return from;
}

std::vector<float> Loudness::decibels(Index frame) const {
  std::vector<float> levels(samples_ / frame);
  for (Index i = 0; i < std::ssize(levels); ++i)
    levels[i] = static_cast<float>(10 * std::log10(mean_power(i * frame / kFrame, (i + 1) * frame / kFrame) + 1e-20));
  return levels;
}

bool Loudness::is_silent() const {
  std::vector<double> levels;
  for (Index frame = 0; frame + kSwellFrames <= samples_ / kFrame; frame += kSwellFrames / 2) {
    levels.push_back(mean_power(frame, frame + kSwellFrames));
  }
  if (levels.empty()) return true;  // Shorter than any word.
  std::ranges::sort(levels);
  return levels.back() < kSilentPower || levels.back() < kLeastSwell * levels[levels.size() / 10];
}

Index Loudness::quietest_point(Index from, Index to) const {
  Index best = to;
  double least_cost = std::numeric_limits<double>::infinity();
  for (Index frame = ceil_div(from, kFrame); frame <= to / kFrame; ++frame) {
    // Once a pause is clearly a pause, being deeper earns it nothing.
    const double power = mean_power(frame - kPauseFrames / 2, frame + kPauseFrames / 2) + 0.01 * voiced_power_;
    const double cost = 10 * std::log10(power) - kDecibelsPerSecond * seconds_of(frame * kFrame);
    if (cost < least_cost) {
      least_cost = cost;
      best = frame * kFrame;
    }
  }
  return best;
}

Index Loudness::voiced_samples(Index from, Index to) const {
  Index count = 0;
  for (Index frame = from / kFrame; frame < std::min(ceil_div(to, kFrame), std::ssize(power_)); ++frame) {
    if (power_[frame] > voiced_power_) count += kFrame;
  }
  return count;
}

}  // namespace gloam
