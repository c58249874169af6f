#if defined(__x86_64__) || defined(__aarch64__)

#define GLOAM_DOT_PRODUCTS
#define HWY_COMPILE_ONLY_STATIC
#ifdef __x86_64__
#define HWY_BASELINE_TARGETS HWY_AVX2
#define N_AVX2 N_SHORT_DOT_PRODUCTS
#else
#define HWY_BASELINE_TARGETS HWY_NEON_WITHOUT_AES
#define N_NEON_WITHOUT_AES N_SHORT_DOT_PRODUCTS
#endif
#pragma GCC diagnostic ignored "-Wunused-function"
#include "backends/cpu/kernels/blocks.cc"  // NOLINT(bugprone-suspicious-include)
#include "backends/cpu/kernels/matmul.cc"  // NOLINT(bugprone-suspicious-include)

namespace gloam::cpu {

const dot_products::Kernels dot_products::kShortVectors{HWY_ARCH_X86 ? "AVX_VNNI" : "NEON_DOTPROD",
                                                        HWY_NAMESPACE::multiply, HWY_NAMESPACE::multiply_blocks,
                                                        HWY_NAMESPACE::add_block_sums};

}  // namespace gloam::cpu

#endif
