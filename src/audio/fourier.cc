#include "audio/fourier.h"

#include <algorithm>
#include <numbers>

namespace gloam {

Fourier::Fourier(Index size) : size_(size) {
  for (Index length = 1; length < size; length *= stages_.back().radix) {
    Index radix = 2;
    while (size / length % radix != 0) ++radix;
    Stage& stage = stages_.emplace_back(radix, length);
    for (Index bin = 0; bin < radix * length; ++bin) {
      for (Index part = 0; part < radix; ++part) {
        const double turns = static_cast<double>(bin * part) / static_cast<double>(radix * length);
        stage.twiddles.push_back(std::polar(1.0, -2 * std::numbers::pi * turns));
      }
    }
  }
}

// Stockham's ordering: values are [bin][subsequence] throughout, so no pass has to reorder them.
void Fourier::transform(std::vector<Complex>& values, std::vector<Complex>& scratch) const {
  scratch.resize(size_);
  for (const auto& [radix, length, twiddles] : stages_) {
    const Index count = size_ / (radix * length);  // Subsequences after this stage.
    for (Index bin = 0, old_bin = 0; bin < radix * length; ++bin, old_bin = old_bin + 1 == length ? 0 : old_bin + 1) {
      const Complex* parts = &values[old_bin * radix * count];
      for (Index i = 0; i < count; ++i) {
        Complex sum = parts[i];
        for (Index part = 1; part < radix; ++part) {
          // Written out, because std::complex's own product stops to look for infinities.
          const Complex a = parts[part * count + i];
          const Complex b = twiddles[bin * radix + part];
          sum += Complex(a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real());
        }
        scratch[bin * count + i] = sum;
      }
    }
    values.swap(scratch);
  }
}

}  // namespace gloam
