// The product of decoding. Its time is that of reading the weights, so they are read once, as they are stored, and the
// reading starts before the previous kernel has finished.
#include <algorithm>

#include "backends/cuda/module/product.cuh"
#include "backends/cuda/module/staging.cuh"

namespace gloam::cuda {
namespace {

constexpr int kWarps = kStagingThreads / kWarp;
constexpr int kLoads = 4;  // That a lane has under way for each row of a pair.

// A warp's next stretch of two rows of weights.
template <Form kForm>
struct Stretch {
  static constexpr int kColumns = kLoads * kWarp * kLoadColumns<kForm>;

  const std::byte* rows[2];
  uint4 bytes[2][kLoads];
  float scales[2][kLoads];

  __device__ static int column_of(int start, int load) {
    return start + (load * kWarp + threadIdx.x % kWarp) * kLoadColumns<kForm>;
  }

  __device__ void load(const WeightMatrix& weights, const Pair& pair, int start) {
#pragma unroll
    for (int side = 0; side < 2; ++side) {
      rows[side] = weight_row(weights, pair.rows[side]);
#pragma unroll
      for (int load = 0; load < kLoads; ++load) {
        const int column = column_of(start, load);
        if (column >= weights.depth) continue;
        bytes[side][load] = load_once(rows[side] + column / kLoadColumns<kForm> * 16);
        scales[side][load] = kIsQuantized<kForm> ? scale_of(weights, rows[side], column) : 1;
      }
    }
  }

  template <int kRows>
  __device__ void multiply(const WeightMatrix& weights, int start, float* staged, float (&sums)[kRows][2]) const {
#pragma unroll
    for (int load = 0; load < kLoads; ++load) {
      const int column = column_of(start, load);
      if (column >= weights.depth) continue;
      const auto inputs = [&](int r, int quad) {
        return reinterpret_cast<float4*>(staged + r * staged_at(weights.depth) + staged_at(column))[quad];
      };
      float parts[kRows][2] = {};
#pragma unroll
      for (int quad = 0; quad < kLoadColumns<kForm> / 4; ++quad) {
        const float4 first = quad_of<kForm>(bytes[0][load], quad);
        const float4 second = quad_of<kForm>(bytes[1][load], quad);
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          const float4 x = inputs(r, quad);
          parts[r][0] = dot(first, x, parts[r][0]);
          parts[r][1] = dot(second, x, parts[r][1]);
        }
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        sums[r][0] += parts[r][0] * scales[0][load];
        sums[r][1] += parts[r][1] * scales[1][load];
        if (!kIsQuantized<kForm> || !weights.has_offsets) continue;
        float total = 0;
#pragma unroll 1
        for (int quad = 0; quad < kLoadColumns<kForm> / 4; ++quad) total = dot(inputs(r, quad), {1, 1, 1, 1}, total);
        sums[r][0] += total * offset_of(weights, rows[0], column);
        sums[r][1] += total * offset_of(weights, rows[1], column);
      }
    }
  }
};

// The grid is [pairs, groups of kRows rows, heads]. Each warp takes one pair of weight rows at a time.
template <Form kForm, int kRows, int kOcc = 2>
__global__ void __launch_bounds__(kStagingThreads, kOcc)
    few_rows(const __grid_constant__ kernel::FewRowsProduct k, int pairs_ahead, int late) {
  if (!late) admit_next();  // KNOB
  const WeightMatrix& weights = k.weights;
  const int lane = threadIdx.x % kWarp;
  const int head = blockIdx.z;
  const int stride = gridDim.x * kWarps;
  int index = blockIdx.x * kWarps + threadIdx.x / kWarp;
  const auto prefetch_pair = [&](int ahead) {
    if (index + ahead * stride >= k.epilogue.pairs) return;
    const Pair later = pair_of(k.epilogue, head, index + ahead * stride);
    prefetch(weight_row(weights, lane % 2 == 0 ? later.rows[0] : later.rows[1]), weights.row_bytes);
  };

  Pair pair = pair_of(k.epilogue, head, min(index, k.epilogue.pairs - 1));
  Stretch<kForm> stretch;
  stretch.load(weights, pair, 0);
  if (lane / 2 < pairs_ahead && (lane >= 2 || weights.depth > stretch.kColumns)) prefetch_pair(lane / 2);
  if (blockIdx.x == 0 && threadIdx.x == 0 && k.normalizer.gain != nullptr && weights.columns >= 4)
    prefetch(k.normalizer.gain, weights.columns / 4 * 16);
  wait_for_previous();
  if (late) admit_next();  // KNOB

  float* staged = dynamic_shared<float>();
  const int first_row = blockIdx.y * kRows;
  float factor = 1;  // Lane r finishes row r.
#pragma unroll 1
  for (int r = 0; r < kRows; ++r) {
    const float of_row = stage_row(k.normalizer, k.x, min(first_row + r, k.x.rows - 1), head * weights.columns,
                                   weights.columns, weights.depth, staged + r * staged_at(weights.depth));
    if (lane == r) factor = of_row;
  }

  const bool finishes = lane < kRows && first_row + lane < k.x.rows;
  while (index < k.epilogue.pairs) {
    if (lane < 2 && pairs_ahead > 0) prefetch_pair(pairs_ahead);
    const float2 biases = biases_of(k.epilogue, pair);
    const Operands operands = finishes ? operands_of(pair, first_row + lane) : Operands{};
    float sums[kRows][2] = {};
    for (int start = 0; start < weights.depth; start += stretch.kColumns) {
      if (start > 0) stretch.load(weights, pair, start);
      stretch.multiply(weights, start, staged, sums);
    }
    const Pair done = pair;
    index += stride;
    if (index < k.epilogue.pairs) {
      pair = pair_of(k.epilogue, head, index);
      stretch.load(weights, pair, 0);
    }
    float2 own = {};
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const float2 total = {across_lanes<Sum>(sums[r][0]), across_lanes<Sum>(sums[r][1])};
      if (lane == r) own = total;
    }
    if (finishes) finish_pair(done, operands, own.x * factor + biases.x, own.y * factor + biases.y);
  }
}

template <Form kForm, int kRows>
void launch_with(const Stream& stream, const kernel::FewRowsProduct& product) {
  const int shared_bytes = kRows * staged_at(product.weights.depth) * 4;
  if constexpr (kRows > 1) {
    if (product.x.rows <= kRows / 2 || shared_bytes > stream.shared_bytes - kStaticSharedBytes)
      return launch_with<kForm, kRows / 2>(stream, product);
  }
  const unsigned groups = blocks_for(product.x.rows, kRows);
  if (groups == 0) return;
  // Every block stages the input, so there are no more of them than run at once, and all take equally many turns.
  const Index room = ceil_div(knob("K_BLOCKS", 2) * stream.multiprocessors, groups * product.epilogue.heads);
  const Index turns = ceil_div(product.epilogue.pairs, room * kWarps);
  const dim3 grid(blocks_for(product.epilogue.pairs, turns * kWarps), groups, product.epilogue.heads);
  const int pairs_ahead = std::min(knob("K_AHEAD", 14000) / (2 * product.weights.row_bytes), kWarp / 2);
  if constexpr (kRows == 1)
    if (knob("K_OCC", 3) == 3)
      return start<few_rows<kForm, kRows, 3>>(stream, grid, kStagingThreads, shared_bytes, product, pairs_ahead,
                                              knob("K_LATE", 0));  // KNOB
  start<few_rows<kForm, kRows>>(stream, grid, kStagingThreads, shared_bytes, product, pairs_ahead, knob("K_LATE", 0));
}

}  // namespace

void launch(const Stream& stream, const kernel::FewRowsProduct& product) {
  constexpr int kMostRows = 4;
  switch (product.weights.form) {
    case Form::kInt4:
      return launch_with<Form::kInt4, kMostRows>(stream, product);
    case Form::kInt8:
      return launch_with<Form::kInt8, kMostRows>(stream, product);
    case Form::kBf16:
      return launch_with<Form::kBf16, kMostRows>(stream, product);
    case Form::kF32:
      return launch_with<Form::kF32, kMostRows>(stream, product);
  }
}

}  // namespace gloam::cuda
