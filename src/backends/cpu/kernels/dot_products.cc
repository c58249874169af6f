#include "backends/cpu/kernels/dot_products.h"

#if defined(__x86_64__) || defined(__aarch64__)

// The kernels' own sources are compiled once more: for one target alone, and in a namespace of their own.
#define GLOAM_DOT_PRODUCTS
#define HWY_COMPILE_ONLY_STATIC
#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX2
#define N_AVX2 N_DOT_PRODUCTS
#else
#include <sys/auxv.h>
#define HWY_BASELINE_TARGETS HWY_NEON_WITHOUT_AES
#define N_NEON_WITHOUT_AES N_DOT_PRODUCTS
#endif
#pragma GCC diagnostic ignored "-Wunused-function"
#include "backends/cpu/kernels/blocks.cc"  // NOLINT(bugprone-suspicious-include)
#include "backends/cpu/kernels/matmul.cc"  // NOLINT(bugprone-suspicious-include)

namespace gloam::cpu::dot_products {
namespace {

bool is_allowed = true;

}  // namespace

#ifdef __x86_64__
bool is_used() { return is_allowed && __builtin_cpu_supports("avxvnni"); }
void allow(bool allowed) { is_allowed = allowed; }
#else
bool is_used() { return is_allowed && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0; }

static bool has_i8mm() { return (getauxval(AT_HWCAP2) & 1 << 13) != 0; }
bool uses_i8mm = has_i8mm();

void allow(bool allowed) {
  is_allowed = allowed;
  uses_i8mm = allowed && has_i8mm();
}
#endif

void multiply(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
              Index strip_count, float* sums, Index sum_stride, std::span<const std::byte> upcoming) {
  N_DOT_PRODUCTS::multiply(layout, prepared, rows, strips, strip_count, sums, sum_stride, upcoming);
}

void multiply_blocks(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
                     Index strip_count, float* sums, Index sum_stride) {
  N_DOT_PRODUCTS::multiply_blocks(layout, prepared, rows, strips, strip_count, sums, sum_stride);
}

void add_block_sums(const StripLayout& layout, std::byte* prepared) {
  N_DOT_PRODUCTS::add_block_sums(layout, prepared);
}

}  // namespace gloam::cpu::dot_products

#else

bool gloam::cpu::dot_products::is_used() { return false; }
void gloam::cpu::dot_products::allow(bool /*allowed*/) {}

#endif
