#include "backends/cpu/kernels/tuning.h"

namespace gloam::cpu {
namespace {

Tuning this_processors() noexcept {
#ifdef __x86_64__
  __builtin_cpu_init();
  const bool is_amd = __builtin_cpu_is("amd");
  const bool is_from_zen5_on = is_amd && __builtin_cpu_supports("avxvnni");
  return {.has_spare_adders = is_amd, .permutes_quickly = is_amd, .streams_past_caches = is_from_zen5_on};
#else
  return {};
#endif
}

}  // namespace

Tuning tuning = this_processors();

}  // namespace gloam::cpu
