// The discrete Fourier transform at any length. Speech front ends use lengths such as 400 that are not powers of two,
// and padding them would give other features.
#pragma once

#include <complex>
#include <vector>

#include "base/types.h"

namespace gloam {

class Fourier {
 public:
  using Complex = std::complex<double>;

  // Fast when `size` has only small prime factors.
  explicit Fourier(Index size);

  // Transforms `values` in place. `scratch` is resized as needed.
  void transform(std::vector<Complex>& values, std::vector<Complex>& scratch) const;

 private:
  // Joins `radix` transforms of `length` points into one.
  struct Stage {
    Index radix;
    Index length;
    std::vector<Complex> twiddles;  // [radix * length][radix]
  };

  Index size_;
  std::vector<Stage> stages_;
};

}  // namespace gloam
