// Which of the processor's instruction sets the kernels may use.
#pragma once

namespace gloam::cpu {

// GLOAM_INSTRUCTIONS=avx2 keeps the kernels from AVX-512, as on most people's machines. Call it before any kernel.
void limit_instruction_sets();

}  // namespace gloam::cpu
