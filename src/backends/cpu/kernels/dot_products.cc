#include "backends/cpu/kernels/dot_products.h"

#ifdef __aarch64__
#include <sys/auxv.h>
#endif

namespace gloam::cpu::dot_products {
namespace {

bool is_allowed = true;

}  // namespace

#ifdef __aarch64__
const Kernels* in_use(Index /*lanes*/) {
  return is_allowed && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0 ? &kShortVectors : nullptr;
}

static bool has_i8mm() { return (getauxval(AT_HWCAP2) & 1 << 13) != 0; }
bool uses_i8mm = has_i8mm();

void allow(bool allowed) {
  is_allowed = allowed;
  uses_i8mm = allowed && has_i8mm();
}
#else
const Kernels* in_use([[maybe_unused]] Index lanes) {
#ifdef __x86_64__
  if (is_allowed && lanes == 8 && __builtin_cpu_supports("avxvnni")) return &kShortVectors;
  if (is_allowed && lanes == 16 && __builtin_cpu_supports("avx512vnni")) return &kLongVectors;
#endif
  return nullptr;
}

void allow(bool allowed) { is_allowed = allowed; }
#endif

}  // namespace gloam::cpu::dot_products
