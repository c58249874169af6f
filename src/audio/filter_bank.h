// Triangular filters over the spectra of frames: what every mel front end is made of.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "audio/fourier.h"
#include "base/thread_pool.h"

namespace gloam {

// Periodic.
std::vector<double> hann_window(Index size);

// The sample at any index of a signal that is padded with zeros to `length`, and then mirrored at both ends without
// repeating the edge.
inline double mirrored_sample(std::span<const float> samples, Index length, Index index) {
  index = index >= length ? 2 * (length - 1) - index : std::abs(index);
  return index >= 0 && index < std::ssize(samples) ? samples[index] : 0;
}

class FilterBank {
 public:
  enum class Scale : std::uint8_t {
    kSlaney,  // From 0 Hz, each triangle of the same area.
    kKaldi,   // From 20 Hz, each of height one, and straight on the mel scale.
  };
  enum class Spectrum : std::uint8_t { kPower, kMagnitude };

  // Writes a frame, windowed. It is called on several threads.
  using FrameWriter = std::function<void(Index frame, std::span<double> out)>;

  // The filters reach up to 8 kHz.
  FilterBank(Index bins, Scale scale, Index sample_rate, Index frame_size, Spectrum spectrum);

  // [frames, bins], before any logarithm.
  Matrix apply(Index frames, const FrameWriter& write_frame, ThreadPool& pool) const;

 private:
  struct Filter {
    Index first_bin = 0;
    std::vector<double> weights;
  };

  void apply_to(Index first, Index end, const FrameWriter& write_frame, Matrix& energies) const;

  Index frame_size_;
  Spectrum spectrum_;
  Fourier fourier_;
  std::vector<Filter> filters_;
};

}  // namespace gloam
