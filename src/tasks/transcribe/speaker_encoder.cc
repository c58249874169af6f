#include "tasks/transcribe/speaker_encoder.h"

#include <cmath>
#include <numeric>

#include "audio/log_mel.h"
#include "audio/voice_spectra.h"
#include "base/error.h"

namespace gloam {
namespace {

constexpr Index kBins = 40;
constexpr Index kFrames = kVoiceWindow / kHopSamples;
constexpr double kLevel = 0.05;  // Resemblyzer takes energies and not their logarithms, so each window is levelled.

double length_of(std::span<const float> values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 1e-20));
}

}  // namespace

SpeakerEncoder::SpeakerEncoder(const fs::path& file, int threads, Watcher& watcher)
    : device_({.threads = threads}, /*for_package=*/false) {
  if (file.empty()) {
    resemblyzer_.emplace(resemblyzer_step(resemblyzer_weights()), threads, watcher);
  } else {
    network_ = device_.open_network(file);
    if (network_->input_names().size() != 1 || network_->output_names().empty())
      fail("{} is not a speaker model: it should have one input, for a filter bank of 80 bins", file.string());
  }
}

Matrix SpeakerEncoder::by_resemblyzer(BuiltInProgram& step, const Matrix& windows, Watcher& watcher) const {
  std::vector<double> gains;
  gains.reserve(windows.rows);
  for (Index row = 0; row < windows.rows; ++row)
    gains.push_back(kLevel * std::sqrt(kVoiceWindow) / length_of({windows.row(row), kVoiceWindow}));
  const std::vector<double> hann = hann_window(kFrameSamples);
  const auto write_frame = [&](Index index, std::span<double> out) {
    const Index row = index % windows.rows;
    for (Index n = 0, at = index / windows.rows * kHopSamples - kFrameSamples / 2; n < kFrameSamples; ++n, ++at)
      out[n] = at >= 0 && at < kVoiceWindow ? hann[n] * gains[row] * windows.row(row)[at] : 0;
  };
  const FilterBank filters(kBins, FilterBank::Scale::kSlaney, kSampleRate, kFrameSamples, FilterBank::Spectrum::kPower);
  const Matrix mel = filters.apply(kFrames * windows.rows, write_frame, device_.pool());
  Matrix state;
  Rows embeddings;
  for (Index frame = 0; frame < kFrames; ++frame)
    embeddings =
        step.step({{mel.row(frame * windows.rows), mel.row((frame + 1) * windows.rows)}, kBins}, state, watcher);
  return {embeddings.values, embeddings.channels};
}

Matrix SpeakerEncoder::by_network(const Matrix& windows, Watcher& watcher) const {
  std::vector<float> all;
  for (Index row = 0; row < windows.rows; ++row) {
    Matrix fbank = speaker_fbank({windows.row(row), kVoiceWindow}, device_.pool());
    const HostTensor input{{1, fbank.rows, fbank.channels}, std::move(fbank.values)};
    const HostTensor output =
        network_->run({{network_->input_names()[0], input}}, watcher).at(network_->output_names()[0]);
    const auto* values = std::get_if<std::vector<float>>(&output.values);
    if (values == nullptr || values->empty()) fail("the speaker model gives no vector of floats");
    all.insert(all.end(), values->begin(), values->end());
  }
  return {all, std::ssize(all) / windows.rows};
}

Matrix SpeakerEncoder::embed(const Matrix& windows, Watcher& watcher) {
  Matrix embeddings = resemblyzer_ ? by_resemblyzer(*resemblyzer_, windows, watcher) : by_network(windows, watcher);
  for (Index row = 0; row < embeddings.rows; ++row) {
    const std::span<float> values(embeddings.row(row), embeddings.channels);
    for (const auto length = static_cast<float>(length_of(values)); float& value : values) value /= length;
  }
  return embeddings;
}

}  // namespace gloam
