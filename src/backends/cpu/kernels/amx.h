// Matmuls on AMX, the matrix unit of Intel's Xeons since Sapphire Rapids. Strips already lie as its registers want
// them.
#pragma once

#include "backends/cpu/kernels/strip.h"

namespace gloam::cpu::amx {

// Whether the processor has the unit, the system grants it, and it is allowed, as it is at first.
bool is_used();
void allow(bool allowed);

// Integer sums are exact, so they come out the same here as from vectors, which are faster for a few rows. Sums of bf16
// are rounded differently, so their count of rows must not decide where they are made.
bool takes(const StripLayout& layout, Index rows);

// As multiply() in matmul.h, for rows of one term.
void multiply(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
              Index strip_count, float* sums, Index sum_stride);

// The calling thread's matrix registers, which are given back at the end of its life.
class Registers {
 public:
  static constexpr Index kRows = 32;  // That it multiplies at once.

  Registers() = default;
  Registers(const Registers&) = delete;
  Registers& operator=(const Registers&) = delete;
  ~Registers();

  // Rows of bf16 times a strip of them, whose depth is a multiple of 32.
  void multiply(Tile tile, Index rows);

 private:
  Index rows_ = 0;  // That they are shaped for.
};

}  // namespace gloam::cpu::amx
