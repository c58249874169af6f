// The matmuls for processors that have 256-bit VNNI and no AVX-512, such as Intel's desktop chips since Alder Lake.
// Highway takes those for AVX2, so its AVX2 kernels hand their work on to these. The results are the same.
#pragma once

#include "backends/cpu/kernels/strip.h"

namespace gloam::cpu::avx_vnni {

// Whether the processor has the instructions, and they are allowed, as they are at first.
bool is_used();
void allow(bool allowed);

// As their namesakes in matmul.h and blocks.h.
void multiply(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
              Index strip_count, float* sums, Index sum_stride);
void multiply_blocks(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
                     Index strip_count, float* sums, Index sum_stride);
void add_block_sums(const StripLayout& layout, std::byte* prepared);

}  // namespace gloam::cpu::avx_vnni
