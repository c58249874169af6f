// The matmuls for processors that have dot products of bytes, but too little else for Highway to use them: Intel's
// desktop chips since Alder Lake, with 256-bit VNNI, and Arm's without BF16, such as the Raspberry Pi 5's. The kernels
// that Highway chooses there hand their work on to these. The results are the same.
#pragma once

#include "backends/cpu/kernels/strip.h"

namespace gloam::cpu::dot_products {

// Whether the processor has the instructions, and they are allowed, as they are at first.
bool is_used();
void allow(bool allowed);

// The same for Arm's i8mm, which the innermost loops of every Arm target ask for.
extern bool uses_i8mm;

// As their namesakes in matmul.h and blocks.h.
void multiply(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
              Index strip_count, float* sums, Index sum_stride, std::span<const std::byte> upcoming);
void multiply_blocks(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
                     Index strip_count, float* sums, Index sum_stride);
void add_block_sums(const StripLayout& layout, std::byte* prepared);

}  // namespace gloam::cpu::dot_products
