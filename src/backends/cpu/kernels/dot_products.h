// The matmuls for processors that have dot products of bytes, but too little else for Highway to use them: Intel's
// desktop chips since Alder Lake, with 256-bit VNNI, its Cascade Lake Xeons, with AVX-512's, and Arm's without BF16,
// such as the Raspberry Pi 5's. The kernels that Highway chooses there hand their work on to these. The results are the
// same.
#pragma once

#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/kernels/matmul.h"

namespace gloam::cpu::dot_products {

// The kernels' own sources, compiled once more: for one target alone, and in a namespace of their own.
struct Kernels {
  const char* instruction_set;
  decltype(&cpu::multiply) multiply;
  decltype(&cpu::multiply_blocks) multiply_blocks;
  decltype(&cpu::add_block_sums) add_block_sums;
};

extern const Kernels kShortVectors;  // In place of AVX2's, or NEON's.
extern const Kernels kLongVectors;   // In place of AVX-512's.

// Those for vectors of so many floats, if the processor has the instructions and they are allowed, as they are at
// first.
const Kernels* in_use(Index lanes);
void allow(bool allowed);

// The same for Arm's i8mm, which the innermost loops of every Arm target ask for.
extern bool uses_i8mm;

}  // namespace gloam::cpu::dot_products
