// Matrix products against packed weights.
#pragma once

#include <algorithm>
#include <bit>

#include "backends/cpu/kernels/strip.h"

namespace gloam::cpu {

// How many of `strips` to multiply at a time, to make about so many tasks. A power of two is read as equal streams.
inline constexpr Index kMaxTaskStrips = 8;
inline Index strips_per_task(Index strips, Index tasks) {
  return static_cast<Index>(std::bit_ceil<std::size_t>(std::clamp<Index>(strips / tasks, 1, kMaxTaskStrips)));
}

// The Hadamard transform of each kSpreadWidth values, times `factor`. The last run is padded with zeros, in `out` too.
void spread_row(const float* row, Index count, float factor, float* out);

// Puts one row of `layout.inputs` floats into the form that multiply() reads, which takes `layout.row_bytes()`.
// For integer weights, that is int8 with a scale for each group.
void prepare_row(const StripLayout& layout, const float* row, std::byte* prepared);

// sums[row][0 .. 32 * strip_count) = that prepared row times each output of the strips. `upcoming` is what the
// caller will read next, which the vector tiles for many rows of quantized weights fetch during the last strip.
void multiply(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
              Index strip_count, float* sums, Index sum_stride, std::span<const std::byte> upcoming = {});

// The name of the instruction set that the kernels use on this machine.
const char* instruction_set();

}  // namespace gloam::cpu
