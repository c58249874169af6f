// How a weight matrix is laid out for the product kernels. The layout is the same on every instruction set.
//
// The matrix is cut into strips of 32 outputs, each one sequential stream in which a lane holds four bytes:
//   f32   [depth][32]
//   bf16  [depth / 2][32][2]
//   int8  for each group: scales, then unsigned codes [group / 4][32][4]
//   int4  for each group: scales, then [group / 8][32][4], whose high halves are the next four codes
// Scales are 32 bf16, or 32 floats if they are wide. With offsets, the 32 float values of the middle code follow.
//
// GGUF's blocks take no more room than in their file. Their words, as strip_formats-inl.h has them, are transposed:
//   for each block: [words][32][4], then [32][spare bytes]
#pragma once

#include <cstddef>
#include <span>

#include "base/element.h"
#include "weights/block_types.h"

namespace gloam::cpu {

// Raise it whenever the same weights and layout would be packed into other bytes.
inline constexpr int kPackingVersion = 4;

inline constexpr Index kStripWidth = 32;
inline constexpr Index kStripStepBytes = kStripWidth * 4;

// Trained activations have a few channels that dwarf the rest, and would use up their group's range. So when gloam
// does the quantizing, it spreads each run of this many inputs by a Hadamard transform, and undoes that in the weights.
// The exact product is unchanged.
inline constexpr Index kSpreadWidth = 32;

// One group of an input row that has been quantized: input = scale * code.
struct InputGroup {
  float scale;
  std::int32_t start;  // -middle * sum(codes). Starting a sum here cancels the bias of unsigned weights.
  float sum;           // scale * sum(codes), which offsets multiply.
};

// See winograd-inl.h. Blocks of one group spend too much on their scales to gain from it.
constexpr bool suits_winograd(BlockShape shape) { return shape.middle + shape.reach < 16 && shape.groups() > 1; }

// Beside its scale, a block of inputs has a sum for each minimum and each of Winograd's terms. Without minimums, it has
// at most one sum for every eight columns.
constexpr Index most_sums(BlockShape shape) {
  return shape.has_minimums ? (suits_winograd(shape) ? 2 : 1) * shape.groups() : shape.columns / 8;
}

struct StripLayout {
  Precision precision = Precision::kF32;
  Index inputs = 0;
  Grouping grouping;  // For int8 and int4.
  bool spread = false;
  bool wide_scales = grouping.has_offsets;
  // Each input is two codes, the second for what the first leaves over. That is finer than bf16, for twice the work.
  bool two_terms = false;
  bool interleaved = false;  // The low halves of int4's bytes hold the even inputs of eight, and the high the odd.
  const BlockType* blocks = nullptr;  // Then a group is a block.

  bool quantized() const { return precision <= Precision::kInt8; }
  // Whether a scale that bounds each pair of inputs would cost them little, and spare the weights their signs.
  bool suits_bounded_pairs() const { return spread && precision == Precision::kInt8 && blocks == nullptr; }
  Index depth() const { return round_up(inputs, quantized() ? grouping.group : 2); }
  Index groups() const { return quantized() ? depth() / grouping.group : 0; }
  Index scale_bytes() const { return kStripWidth * (grouping.has_offsets ? 8 : wide_scales ? 4 : 2); }
  Index group_bytes() const {
    return blocks != nullptr ? kStripWidth * blocks->bytes
                             : scale_bytes() + kStripWidth * grouping.group * grouping.bits / 8;
  }

  Index strip_bytes() const {
    return quantized() ? groups() * group_bytes() : depth() * kStripWidth * (precision == Precision::kF32 ? 4 : 2);
  }

  // Of one prepared input row: its values, then its InputGroups, or what blocks need of it. An odd count of cache lines
  // keeps the rows of a tile out of each other's cache sets.
  Index term_bytes() const {
    const Index beside = blocks != nullptr ? 4 * (1 + most_sums(blocks->shape)) : Index{sizeof(InputGroup)};
    const Index bytes = quantized() ? depth() + groups() * beside : depth() * 4;
    return (ceil_div(bytes, 64) | 1) * 64;
  }

  Index row_bytes() const { return (two_terms ? 2 : 1) * term_bytes(); }
  bool operator==(const StripLayout&) const = default;
};

// Some prepared rows and one strip, to be multiplied.
struct Tile {
  const std::byte* inputs;
  Index input_stride;  // In bytes.
  const std::byte* strip;
  Index depth;
  float* sums;
  Index sum_stride;  // In floats.
  bool accumulate = false;
  Grouping grouping = {};
  bool wide_scales = false;
  bool suits_bounded_pairs = false;
  // The first tile to use a strip would wait for memory, so those of the strip before fetch it, a few lines a group.
  const std::byte* upcoming = nullptr;
  Index upcoming_per_group = 0;  // In bytes.
  Index upcoming_per_tile = 0;
};

// For float weights, and for those that keep the codes and scales that they came with.
StripLayout strip_layout(Precision precision, Index inputs);
StripLayout strip_layout(Grouping stored, Index inputs);
StripLayout strip_layout(const BlockType& type, Index inputs);

// For float weights that are given five bits: spread, and then held in Q5_0's blocks.
StripLayout five_bit_layout(Index inputs);

// Each fills a zeroed strip from at most 32 rows of weights.
void pack_strip(const StripLayout& layout, std::span<const float> weights, std::byte* strip);
void pack_strip(const StripLayout& layout, const QuantizedRows& weights, std::byte* strip);

}  // namespace gloam::cpu
