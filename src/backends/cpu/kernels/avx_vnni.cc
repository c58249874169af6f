#include "backends/cpu/kernels/avx_vnni.h"

#ifdef __x86_64__

// The kernels' own sources are compiled once more: for AVX2 alone, in a namespace of their own, and with kHasVnni.
#define GLOAM_AVX_VNNI
#define HWY_BASELINE_TARGETS HWY_AVX2
#define HWY_COMPILE_ONLY_STATIC
#define N_AVX2 N_AVX_VNNI
#pragma GCC diagnostic ignored "-Wunused-function"
#include "backends/cpu/kernels/blocks.cc"  // NOLINT(bugprone-suspicious-include)
#include "backends/cpu/kernels/matmul.cc"  // NOLINT(bugprone-suspicious-include)

namespace gloam::cpu::avx_vnni {
namespace {

bool is_allowed = true;

}  // namespace

bool is_used() { return is_allowed && __builtin_cpu_supports("avxvnni"); }
void allow(bool allowed) { is_allowed = allowed; }

void multiply(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
              Index strip_count, float* sums, Index sum_stride) {
  N_AVX_VNNI::multiply(layout, prepared, rows, strips, strip_count, sums, sum_stride);
}

void multiply_blocks(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
                     Index strip_count, float* sums, Index sum_stride) {
  N_AVX_VNNI::multiply_blocks(layout, prepared, rows, strips, strip_count, sums, sum_stride);
}

void add_block_sums(const StripLayout& layout, std::byte* prepared) { N_AVX_VNNI::add_block_sums(layout, prepared); }

}  // namespace gloam::cpu::avx_vnni

#else

bool gloam::cpu::avx_vnni::is_used() { return false; }
void gloam::cpu::avx_vnni::allow(bool /*allowed*/) {}

#endif
