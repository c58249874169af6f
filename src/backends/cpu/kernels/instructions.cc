#include "backends/cpu/kernels/instructions.h"

#include <hwy/targets.h>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/dot_products.h"
#include "base/error.h"
#include "base/system.h"

namespace gloam::cpu {

void limit_instruction_sets() {
  const std::optional<std::string> limit = environment("GLOAM_INSTRUCTIONS");
  if (!limit) return;
  if (*limit != "avx2" && *limit != "avx-vnni" && *limit != "avx512-vnni" && *limit != "avx512")
    fail<UsageError>("GLOAM_INSTRUCTIONS is {:?}, but it can only be avx2, avx-vnni, avx512-vnni or avx512", *limit);
  amx::allow(false);
  if (*limit == "avx512") return;
  dot_products::allow(*limit != "avx2");
  hwy::DisableTargets((*limit == "avx512-vnni" ? HWY_AVX3 : HWY_AVX2) - 1);  // Better targets have lower bits.
}

}  // namespace gloam::cpu
