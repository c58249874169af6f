#include "core/instruction_sets.h"

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "backends/cpu/kernels/avx_vnni.h"

namespace gloam {

void for_each_instruction_set(const std::function<void()>& body) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    body();
    if (target != HWY_AVX2 || !cpu::avx_vnni::is_used()) continue;
    SCOPED_TRACE("without VNNI");
    cpu::avx_vnni::allow(false);
    body();
    cpu::avx_vnni::allow(true);
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace gloam
