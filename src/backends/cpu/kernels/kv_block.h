// How attention's keys and values lie in memory, and how they get there.
#pragma once

#include <cmath>
#include <cstddef>

#include "backends/cpu/kernels/strip.h"
#include "backends/paged_cache.h"

namespace gloam::cpu {

// At int8, each strip of a block starts with this. Its codes lie as those of a weight matrix do, but are signed.
struct Int8StripHeader {
  float scales[kStripWidth];
  std::int32_t starts[kStripWidth];  // Starting a sum here cancels the bias of the unsigned inputs.
};

inline constexpr Index kLargestInt8Head = 256;

// One head's block: its keys as strips of 32 keys, then its values as strips of 32 channels. So both halves of
// attention are ordinary products.
struct BlockLayout {
  Precision precision;  // f32, bf16 or int8.
  Index head_size;
  Index value_size = head_size;
  float scale = 1 / std::sqrt(static_cast<float>(head_size));
  bool has_spans = true;
  // The values, and as many channels of the keys, are 16-bit fixed point in place of bf16. Their scales end the block.
  // MLA's rotated channels stay bf16, since they are not normalised and can be a hundred times as large as its latents.
  bool is_fixed = false;

  Index element_bytes() const { return precision == Precision::kF32 ? 4 : precision == Precision::kBf16 ? 2 : 1; }
  Index header_bytes() const { return precision == Precision::kInt8 ? sizeof(Int8StripHeader) : 0; }
  Index channels() const { return round_up(head_size, kStripWidth); }
  Index value_channels() const { return round_up(value_size, kStripWidth); }
  Index key_bytes() const { return channels() * element_bytes(); }
  Index key_strip_bytes() const { return header_bytes() + kStripWidth * key_bytes(); }
  Index value_strip_bytes() const { return header_bytes() + kBlockKeys * kStripWidth * element_bytes(); }
  Index scales_bytes() const { return is_fixed ? kBlockKeys * 4 : 0; }  // Of the keys, or of the values.
  Index values_offset() const { return kBlockKeys / kStripWidth * key_strip_bytes(); }
  Index key_scales_offset() const { return values_offset() + value_channels() / kStripWidth * value_strip_bytes(); }
  Index value_scales_offset() const { return key_scales_offset() + scales_bytes(); }
  Index block_bytes() const { return value_scales_offset() + scales_bytes(); }
  Index query_bytes() const { return channels() * 4; }            // Once it is prepared.
  Index partial_floats() const { return value_channels() + 16; }  // One query's result for one span.

  // MLA's page has a row for each key, whose first channels are also its value, and then the rows' scales.
  Index row_scales_offset() const { return kBlockKeys * key_bytes(); }
  Index page_of_rows_bytes() const { return row_scales_offset() + scales_bytes(); }
};

// The same layout in fixed point, if the processor multiplies that faster than bf16 and the values fill their strips.
BlockLayout fixed_where_faster(BlockLayout layout);

// Likewise in int8, or else in fixed point. A block of int8 takes all its keys at once, so it cannot serve as a cache.
BlockLayout int8_where_faster(BlockLayout layout);

// Writes `count` keys and values, `stride` floats apart, into a block from `first_slot` on. Writing slot 0 clears
// whatever the block held.
void store_keys(const BlockLayout& layout, const float* keys, const float* values, Index stride, Index first_slot,
                Index count, std::byte* block);

// Writes a key into a page of rows.
void store_key_row(const BlockLayout& layout, const float* key, Index slot, std::byte* page);

}  // namespace gloam::cpu
