// Which of the processor's instruction sets the kernels may use.
#pragma once

namespace gloam::cpu {

// GLOAM_INSTRUCTIONS=avx2 keeps the kernels to AVX2, as on most people's machines, and avx-vnni also allows them
// 256-bit VNNI. avx512 allows all but AMX. Call it before any kernel.
void limit_instruction_sets();

}  // namespace gloam::cpu
