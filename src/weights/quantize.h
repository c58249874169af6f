// Grouped integer weights: each run of `group` columns in a row has its own scale.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/types.h"

namespace gloam {

struct Grouping {
  int bits = 8;  // 4, 5 or 8.
  Index group = 0;
  // Without offsets, the zero is the middle code.
  bool has_offsets = false;
  bool has_zeros = has_offsets;  // Each offset is a whole number of steps.

  int middle() const { return 1 << (bits - 1); }
  bool operator==(const Grouping&) const = default;
};

// weight = scale * (code - zero) + offset. Rows are padded to whole groups.
struct QuantizedRows {
  Index groups = 0;                 // In each row.
  std::vector<std::uint8_t> codes;  // [rows, groups, group], one code a byte.
  std::vector<float> scales;        // [rows, groups]
  std::vector<std::uint8_t> zeros;  // [rows, groups], or none for the middle code.
  std::vector<float> offsets;       // [rows, groups], or none.

  void append(const QuantizedRows& more);
};

// The groups that both back ends take are the powers of two from the one to the other.
inline constexpr Index kSmallestGroup = 16;
inline constexpr Index kLargestGroup = 256;

// Rounds to nearest, ties to even, for magnitudes below 2^22. Unlike std::rint it vectorises on every processor.
inline float round_small(float value) { return (value + 0x1.8p23F) - 0x1.8p23F; }

// How gloam groups a row of `columns` float weights.
Grouping default_grouping(int bits, Index columns);

// Quantizes rows of `columns` weights. Every scale is exactly a bf16, so it can be stored as one.
QuantizedRows quantize(std::span<const float> weights, Index columns, Grouping grouping);

// The inverse, for the rows that `out` has room for.
void dequantize(const QuantizedRows& rows, Index columns, Grouping grouping, std::span<float> out);

}  // namespace gloam
