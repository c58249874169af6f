// Which of the processor's instruction sets the kernels may use.
#pragma once

namespace gloam::cpu {

// GLOAM_INSTRUCTIONS=avx2 keeps the kernels to AVX2, as on most people's machines, and avx-vnni also allows them
// 256-bit VNNI. avx512-vnni allows what a Cascade Lake has, and avx512 all but AMX. Call it before any kernel.
void limit_instruction_sets();

}  // namespace gloam::cpu
