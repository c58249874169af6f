#include "audio/filter_bank.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace gloam {
namespace {

constexpr double kHighestHertz = 8000;
constexpr double kLowestKaldiHertz = 20;
constexpr double kLeastPower = 1e-9;  // Under a magnitude's root.
constexpr Index kFramesPerTask = 100;

// Linear up to 1 kHz, which is 15 mel, and logarithmic above.
double slaney_mel(double hertz) {
  return hertz < 1000 ? 3 * hertz / 200 : 15 + 27 * std::log(hertz / 1000) / std::log(6.4);
}
double slaney_hertz(double mel) { return mel < 15 ? 200 * mel / 3 : 1000 * std::exp((mel - 15) * std::log(6.4) / 27); }
double kaldi_mel(double hertz) { return 1127 * std::log1p(hertz / 700); }

}  // namespace

std::vector<double> hann_window(Index size) {
  std::vector<double> window(size);
  for (Index n = 0; n < size; ++n)
    window[n] = 0.5 - 0.5 * std::cos(2 * std::numbers::pi * static_cast<double>(n) / static_cast<double>(size));
  return window;
}

FilterBank::FilterBank(Index bins, Scale scale, Index sample_rate, Index frame_size, Spectrum spectrum)
    : frame_size_(frame_size), spectrum_(spectrum), fourier_(frame_size), filters_(bins) {
  const bool kaldi = scale == Scale::kKaldi;
  // In mel for Kaldi, and in Hz for Slaney.
  const auto edge = [&](Index index) {
    const double share = static_cast<double>(index) / static_cast<double>(bins + 1);
    return kaldi ? std::lerp(kaldi_mel(kLowestKaldiHertz), kaldi_mel(kHighestHertz), share)
                 : slaney_hertz(share * slaney_mel(kHighestHertz));
  };
  for (Index index = 0; index < bins; ++index) {
    const double low = edge(index);
    const double centre = edge(index + 1);
    const double high = edge(index + 2);
    Filter& filter = filters_[index];
    for (Index bin = 0; bin <= frame_size / 2; ++bin) {
      const double hertz = static_cast<double>(bin * sample_rate) / static_cast<double>(frame_size);
      const double place = kaldi ? kaldi_mel(hertz) : hertz;
      const double height = std::min((place - low) / (centre - low), (high - place) / (high - centre));
      if (height <= 0) continue;
      if (filter.weights.empty()) filter.first_bin = bin;
      filter.weights.push_back(kaldi ? height : height * 2 / (high - low));
    }
  }
}

Matrix FilterBank::apply(Index frames, const FrameWriter& write_frame, ThreadPool& pool) const {
  Matrix energies(frames, std::ssize(filters_));
  pool.run(ceil_div(frames, kFramesPerTask), [&](Index task, int /*thread*/) {
    apply_to(task * kFramesPerTask, std::min(frames, (task + 1) * kFramesPerTask), write_frame, energies);
  });
  return energies;
}

// Frames are real, so two share a transform, as its real and imaginary parts.
void FilterBank::apply_to(Index first, Index end, const FrameWriter& write_frame, Matrix& energies) const {
  std::vector<double> real(frame_size_);
  std::vector<double> imaginary(frame_size_);
  std::vector<double> levels(frame_size_ / 2 + 1);
  std::vector<Fourier::Complex> pair(frame_size_);
  std::vector<Fourier::Complex> scratch;
  for (Index frame = first; frame < end; frame += 2) {
    write_frame(frame, real);
    write_frame(std::min(frame + 1, end - 1), imaginary);
    for (Index n = 0; n < frame_size_; ++n) pair[n] = {real[n], imaginary[n]};
    fourier_.transform(pair, scratch);
    for (Index part = 0; part < std::min<Index>(2, end - frame); ++part) {
      for (Index bin = 0; bin < std::ssize(levels); ++bin) {
        const Fourier::Complex mirror = std::conj(pair[bin == 0 ? 0 : frame_size_ - bin]);
        const Fourier::Complex twice = part == 0 ? pair[bin] + mirror : pair[bin] - mirror;
        const double power = (twice.real() * twice.real() + twice.imag() * twice.imag()) / 4;
        levels[bin] = spectrum_ == Spectrum::kPower ? power : std::sqrt(power + kLeastPower);
      }
      float* out = energies.row(frame + part);
      for (const Filter& filter : filters_) {
        double sum = 0;
        for (Index i = 0; i < std::ssize(filter.weights); ++i) sum += filter.weights[i] * levels[filter.first_bin + i];
        *out++ = static_cast<float>(sum);
      }
    }
  }
}

}  // namespace gloam
