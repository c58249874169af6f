#include "core/instruction_sets.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/kernels/tuning.h"

namespace gloam {

void for_each_instruction_set(const std::function<void()>& body) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
    const auto again_without = [&](const char* name, void (*allow)(bool)) {
      SCOPED_TRACE(name);
      allow(false);
      body();
      allow(true);
    };
    if ((target & (HWY_AVX2 | HWY_AVX3 | HWY_ALL_NEON)) != 0 &&
        cpu::dot_products::in_use(target == HWY_AVX3 ? 16 : 8) != nullptr)
      again_without("without dot products", cpu::dot_products::allow);
    if (target == HWY_AVX3_DL && cpu::amx::is_used()) again_without("without AMX", cpu::amx::allow);
    if (target == HWY_AVX3_DL || target == HWY_AVX2) {
      SCOPED_TRACE("tuned for other processors");
      const cpu::Tuning own = cpu::tuning;
      cpu::tuning = {.has_spare_adders = !own.has_spare_adders,
                     .permutes_quickly = !own.permutes_quickly,
                     .streams_past_caches = !own.streams_past_caches};
      body();
      cpu::tuning = own;
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace gloam
