#include "tasks/transcribe/speech_detector.h"

#include <cmath>
#include <numeric>

namespace gloam {
namespace {

constexpr Index kWindow = 256;
constexpr Index kWindowsPerStep = 4;
constexpr Index kBins = kWindow / 2 + 1;
constexpr Index kMirrored = 64;

// The detector misses very quiet speech, but a gain that keeps changing unsettles it too. So it hears the sound twice,
// as it is and levelled, and either may find speech. The level follows the loudest step, and sinks slowly.
constexpr float kWantedDecibels = -35;
constexpr float kMostGainDecibels = 50;
constexpr float kSinkPerStep = 0.032F;
// But faint speech may follow a loud sound, so it starts afresh once it leaves the last few steps all below this.
constexpr float kFaintDecibels = -50;

float levelling_gain(std::span<const float> step, SpeechDetector::Memory& memory) {
  const double mean = std::accumulate(step.begin(), step.end(), 0.0) / kStepSamples;
  double power = 1e-20;
  for (const float sample : step) power += (sample - mean) * (sample - mean) / kStepSamples;
  std::shift_left(memory.recent.begin(), memory.recent.end(), 1);
  memory.recent.back() = static_cast<float>(10 * std::log10(power));
  memory.level = std::max(memory.recent.back(), memory.level - kSinkPerStep);
  const float lately = std::ranges::max(memory.recent);
  memory.fresh_starts.push_back(lately + std::max(kWantedDecibels - memory.level, 0.0F) < kFaintDecibels);
  if (memory.fresh_starts.back()) memory.level = lately;
  const float level = memory.level;
  // It also brings down floats that are beyond full scale.
  const float decibels =
      level > 0 ? kWantedDecibels - level : std::clamp(kWantedDecibels - level, 0.0F, kMostGainDecibels);
  return std::pow(10.0F, decibels / 20);
}

}  // namespace

SpeechDetector::SpeechDetector(int threads, Watcher& watcher)
    : spectrum_(silero_spectrum(silero_weights()), threads, watcher),
      encoder_(silero_encoder(silero_weights()), threads, watcher),
      step_(silero_step(silero_weights()), /*threads=*/1, watcher) {}

Matrix SpeechDetector::features_of(std::span<const float> samples, Memory& memory, Watcher& watcher) {
  const Index steps = ceil_div(std::ssize(samples), kStepSamples);
  Matrix windows(steps * kWindowsPerStep, kWindow);
  std::vector<float> gains;
  for (Index step = 0; step < steps; ++step) {
    // The end of the step before, this one, and then its own end in a mirror.
    std::vector<float> sound = memory.context;
    const Index context = std::ssize(sound);
    sound.resize(context + kStepSamples);
    HeldAudio(samples.subspan(step * kStepSamples)).read(std::span(sound).subspan(context));
    gains.push_back(levelling_gain(std::span(sound).subspan(context), memory));
    memory.context.assign(sound.end() - context, sound.end());
    for (Index back = 2; back <= kMirrored + 1; ++back) sound.push_back(sound[context + kStepSamples - back]);
    for (Index window = 0; window < kWindowsPerStep; ++window)
      std::copy_n(&sound[window * kWindow / 2], kWindow, windows.row(step * kWindowsPerStep + window));
  }

  const Matrix spectra = run_once(*spectrum_, {{Feed(windows)}}, watcher);
  Matrix magnitudes(2 * spectra.rows, kBins);
  for (Index row = 0; row < spectra.rows; ++row) {
    const Index step = row / kWindowsPerStep;
    float* plain = magnitudes.row(row + step * kWindowsPerStep);
    for (Index bin = 0; bin < kBins; ++bin) {
      plain[bin] = std::hypot(spectra.row(row)[bin], spectra.row(row)[kBins + bin]);
      plain[kWindowsPerStep * kBins + bin] = plain[bin] * gains[step];
    }
  }
  std::vector<Sequence> batch;
  for (Index row = 0; row < magnitudes.rows; row += kWindowsPerStep)
    batch.push_back({{Feed(magnitudes).slice(row, kWindowsPerStep)}});
  encoder_->run(batch, watcher);
  Matrix features(2 * steps, encoder_->output(0).channels);
  for (Index row = 0; row < features.rows; ++row) std::ranges::copy(encoder_->output(row).values, features.row(row));
  return features;
}

std::vector<float> SpeechDetector::detect(std::span<const float> samples, Memory& memory, Watcher& watcher) {
  if (samples.empty()) return {};
  memory.fresh_starts.clear();
  const Matrix features = features_of(samples, memory, watcher);
  std::vector<float> probabilities;
  for (Index row = 0; row < features.rows; row += 2) {
    if (memory.fresh_starts[row / 2] && memory.state.rows > 0)  // What the levelled sound left there no longer fits.
      std::fill(memory.state.row(1), memory.state.row(2), 0.0F);
    const Matrix both({features.row(row), features.row(row + 2)}, features.channels);
    probabilities.push_back(1 / (1 + std::exp(-std::ranges::max(step_.step(both, memory.state, watcher).values))));
  }
  return probabilities;
}

}  // namespace gloam
