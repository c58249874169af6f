#ifdef __x86_64__

#define GLOAM_DOT_PRODUCTS
#define HWY_COMPILE_ONLY_STATIC
#define HWY_BASELINE_TARGETS HWY_AVX3
#define N_AVX3 N_LONG_DOT_PRODUCTS
#pragma GCC diagnostic ignored "-Wunused-function"
#include "backends/cpu/kernels/blocks.cc"  // NOLINT(bugprone-suspicious-include)
#include "backends/cpu/kernels/matmul.cc"  // NOLINT(bugprone-suspicious-include)

namespace gloam::cpu {

const dot_products::Kernels dot_products::kLongVectors{"AVX3_VNNI", HWY_NAMESPACE::multiply,
                                                       HWY_NAMESPACE::multiply_blocks, HWY_NAMESPACE::add_block_sums};

}  // namespace gloam::cpu

#endif
