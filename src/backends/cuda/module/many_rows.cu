// Large products: cuBLAS, and the passes before and after it.
#include "backends/cuda/module/product.cuh"

namespace gloam::cuda {
namespace {

constexpr int kThreads = 128;
constexpr int kFinishedRows = 4;  // By each thread.

// A block takes one row, and each thread makes 16 bytes of it at a time.
template <Form kForm>
__global__ void dequantize_rows(const __grid_constant__ kernel::Dequantize k) {
  follow_previous();
  const WeightMatrix& weights = k.weights;
  const std::byte* row = weight_row(weights, blockIdx.x);
  auto* out = reinterpret_cast<uint4*>(k.out + Index{blockIdx.x} * weights.depth * 2);
  for (int eighth = threadIdx.x; eighth < weights.depth / 8; eighth += kThreads) {
    const auto* words = reinterpret_cast<const unsigned*>(row);
    const uint4 codes = kForm == Form::kInt8 ? uint4{words[2 * eighth], words[2 * eighth + 1]} : uint4{words[eighth]};
    const float scale = scale_of(weights, row, 8 * eighth);
    const float offset = weights.has_offsets ? offset_of(weights, row, 8 * eighth) : 0;
    const auto two = [&](float low, float high) { return packed(low * scale + offset, high * scale + offset); };
    const float4 first = quad_of<kForm>(codes, 0);
    const float4 second = quad_of<kForm>(codes, 1);
    out[eighth] = {two(first.x, first.y), two(first.z, first.w), two(second.x, second.y), two(second.z, second.w)};
  }
}

// The grid is [groups of rows, pairs, heads].
__global__ void __launch_bounds__(kThreads) finish_sums(const __grid_constant__ kernel::Finish k) {
  follow_previous();
  const int index = blockIdx.y * kThreads + threadIdx.x;
  if (index >= k.epilogue.pairs) return;
  const Pair pair = pair_of(k.epilogue, blockIdx.z, index);
  const float2 biases = biases_of(k.epilogue, pair);
  const int first_row = blockIdx.x * kFinishedRows;
  float2 sums[kFinishedRows];
  Operands operands[kFinishedRows];
#pragma unroll
  for (int r = 0; r < kFinishedRows; ++r) {
    const int row = min(first_row + r, k.sums.rows - 1);
    const Row of_row = row_of(k.sums, row);
    sums[r] = {of_row[pair.rows[0]], of_row[pair.rows[1]]};
    operands[r] = operands_of(pair, row);
  }
#pragma unroll
  for (int r = 0; r < kFinishedRows; ++r) {
    if (first_row + r < k.sums.rows) finish_pair(pair, operands[r], sums[r].x + biases.x, sums[r].y + biases.y);
  }
}

}  // namespace

void launch(const Stream& stream, const kernel::Dequantize& dequantize) {
  if (dequantize.weights.form == Form::kInt4) {
    start<dequantize_rows<Form::kInt4>>(stream, dequantize.weights.rows, kThreads, 0, dequantize);
  } else {
    start<dequantize_rows<Form::kInt8>>(stream, dequantize.weights.rows, kThreads, 0, dequantize);
  }
}

// cuBLAS is column-major, so it sees sumsᵀ = weights · xᵀ. F32 stays F32: its default mode does not round to TF32.
void launch(const Stream& stream, const kernel::ManyRowsProduct& product) {
  const auto& [sums, x, weights, heads, first] = product;
  const auto type_of = [](const Tensor& tensor) { return tensor.is_bf16 ? CUDA_R_16BF : CUDA_R_32F; };
  const int outputs = weights.rows / heads;
  const float one = 1;
  const float zero = 0;
  check(cublasGemmStridedBatchedEx(stream.blas, CUBLAS_OP_T, CUBLAS_OP_N, outputs, x.rows, weights.columns, &one,
                                   weights.data, type_of(x), weights.depth, Index{outputs} * weights.depth, x.data,
                                   type_of(x), x.channels, weights.columns, &zero,
                                   sums.data + first * (sums.is_bf16 ? 2 : 4), type_of(sums), sums.channels, outputs,
                                   heads, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
}

void launch(const Stream& stream, const kernel::Finish& finish) {
  const dim3 grid(blocks_for(finish.sums.rows, kFinishedRows), blocks_for(finish.epilogue.pairs, kThreads),
                  finish.epilogue.heads);
  start<finish_sums>(stream, grid, kThreads, 0, finish);
}

}  // namespace gloam::cuda
