#include "backends/cpu/kernels/instructions.h"

#include <hwy/targets.h>

#include "base/error.h"
#include "base/system.h"

namespace gloam::cpu {

void limit_instruction_sets() {
  const std::optional<std::string> limit = environment("GLOAM_INSTRUCTIONS");
  if (!limit) return;
  if (*limit != "avx2") fail<UsageError>("GLOAM_INSTRUCTIONS is {:?}, but it can only be avx2", *limit);
  hwy::DisableTargets(HWY_AVX2 - 1);  // Better targets have lower bits.
}

}  // namespace gloam::cpu
