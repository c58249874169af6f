// Matmuls against strips of GGUF's blocks. matmul.h sends them here.
#pragma once

#include "backends/cpu/kernels/strip.h"

namespace gloam::cpu {

// Most memory serves several streams side by side faster than one, so up to this many strips take turns, a block at a
// time.
inline constexpr int kMostStreams = 4;

// Fills a strip from at most 32 rows, which lie one after another as in their file.
void pack_blocks(const StripLayout& layout, const std::byte* rows, Index count, std::byte* strip);

// The code of a block's largest input: 127, or less where Winograd's inner product needs the room.
float largest_input_code(BlockShape shape);

// A prepared row has its codes, a float scale for each block, and then sums of its codes. This adds the sums.
void add_block_sums(const StripLayout& layout, std::byte* prepared);

// As multiply(), for rows of one term.
void multiply_blocks(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
                     Index strip_count, float* sums, Index sum_stride, std::span<const std::byte> upcoming);

}  // namespace gloam::cpu
