// GLM-5's choices: the keys that a row attends to, and its experts.
#include "backends/cuda/module/rows.cuh"

namespace gloam::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kWarps = kThreads / kWarp;
constexpr unsigned kSign = 0x80000000;

// The grid is [groups of 32 keys, rows]. A lane takes a key, and a warp some of the heads.
__global__ void score_keys(const __grid_constant__ kernel::SelectKeys k) {
  __shared__ float of_warps[kWarps][kWarp];
  follow_previous();
  const int row = k.first_row + blockIdx.y;
  const Place place = place_of(k.out, row);
  const Span span = k.keys.spans[place.sequence];
  const int seen = keys_up_to(place, span);
  const int first = blockIdx.x * kWarp;
  if (first >= seen || seen < k.out.channels) return;

  const int size = k.keys.channels;
  const int stride = size | 1;  // Odd, so that lanes meet in no bank.
  float* keys = dynamic_shared<float>();
  for (int i = threadIdx.x; i < kWarp * size; i += kThreads)
    keys[i / size * stride + i % size] =
        start_of(k.keys, span).from(Index{min(first + i / size, seen - 1)} * size)[i % size];
  __syncthreads();

  const int lane = threadIdx.x % kWarp;
  const int heads = k.head_weights.channels;
  const auto* queries = reinterpret_cast<const float*>(row_of(k.queries, row).data);
  float score = 0;
  for (int head = threadIdx.x / kWarp; head < heads; head += kWarps) {
    float product = 0;
    for (int c = 0; c < size; ++c) product += queries[head * size + c] * keys[lane * stride + c];
    score += row_of(k.head_weights, row)[head] * fmaxf(product, 0);
  }
  of_warps[threadIdx.x / kWarp][lane] = score;
  __syncthreads();
  if (threadIdx.x >= kWarp || first + lane >= seen) return;
  for (int warp = 1; warp < kWarps; ++warp) score += of_warps[warp][lane];
  k.scores[Index{blockIdx.y} * k.most_keys + first + lane] = score * rsqrtf(static_cast<float>(heads * size));
}

// An integer that sorts as the float does, with both zeros alike.
__device__ unsigned rank_of(float score) {
  const unsigned bits = score == 0 ? 0 : __float_as_uint(score);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

// A block takes a row. It finds the threshold a byte at a time, and then lists the positions above it and those at it.
__global__ void keep_best_keys(const __grid_constant__ kernel::SelectKeys k) {
  __shared__ int counts[kThreads];
  __shared__ int equal_counts[kThreads];
  follow_previous();
  const int row = k.first_row + blockIdx.x;
  const Place place = place_of(k.out, row);
  const int seen = keys_up_to(place, k.keys.spans[place.sequence]);
  const int wanted = k.out.channels - 1;
  const Row out = row_of(k.out, row);
  if (seen <= wanted) {
    for (int i = threadIdx.x; i <= wanted; i += kThreads)
      out.set(i, i < seen ? static_cast<float>(i) : i < wanted ? -1 : -INFINITY);
    return;
  }

  const float* scores = k.scores + Index{blockIdx.x} * k.most_keys;
  unsigned threshold = 0;
  int ties = wanted;
  for (int shift = 24; shift >= 0; shift -= 8) {
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int key = threadIdx.x; key < seen; key += kThreads) {
      if (const unsigned digits = rank_of(scores[key]) >> shift; digits >> 8 == threshold)
        atomicAdd(&counts[digits & 255], 1);
    }
    __syncthreads();
    int digit = 255;
    while (counts[digit] < ties) ties -= counts[digit--];
    threshold = threshold << 8 | digit;
    __syncthreads();
  }

  const int share = (seen + kThreads - 1) / kThreads;
  const int first = threadIdx.x * share;
  const int end = min(first + share, seen);
  int above = 0;
  int equal = 0;
  for (int key = first; key < end; ++key) {
    above += rank_of(scores[key]) > threshold ? 1 : 0;
    equal += rank_of(scores[key]) == threshold ? 1 : 0;
  }
  counts[threadIdx.x] = above;
  equal_counts[threadIdx.x] = equal;
  __syncthreads();
  above = 0;
  equal = wanted - ties;
  for (unsigned earlier = 0; earlier < threadIdx.x; ++earlier) {
    above += counts[earlier];
    equal += equal_counts[earlier];
  }
  for (int key = first; key < end; ++key) {
    const unsigned rank = rank_of(scores[key]);
    if (rank > threshold) out.set(above++, static_cast<float>(key));
    if (rank != threshold || equal >= wanted) continue;
    out.set(equal++, static_cast<float>(key));
    if (equal == wanted) out.set(wanted, scores[key]);
  }
}

// A block takes a row. An expert's place is the number of those that beat it.
__global__ void route_rows(const __grid_constant__ kernel::Route k) {
  follow_previous();
  const int experts = k.logits.channels;
  const int count = k.out.channels / 2;
  const Row logits = row_of(k.logits, blockIdx.x);
  const Row out = row_of(k.out, blockIdx.x);
  const auto gate_of = [&](int expert) { return 1 / (1 + expf(-logits[expert])); };
  unsigned* ranks = dynamic_shared<unsigned>();
  auto* gates = reinterpret_cast<float*>(ranks + experts);
  for (int expert = threadIdx.x; expert < experts; expert += kThreads)
    ranks[expert] = rank_of(gate_of(expert) + k.bias[expert]);
  __syncthreads();
  for (int expert = threadIdx.x; expert < experts; expert += kThreads) {
    int place = 0;
    for (int other = 0; other < experts; ++other)
      place += ranks[other] > ranks[expert] || (ranks[other] == ranks[expert] && other < expert) ? 1 : 0;
    if (place >= count) continue;
    out.set(place, static_cast<float>(expert));
    gates[place] = gate_of(expert);
  }
  __syncthreads();
  for (int place = threadIdx.x; place < count; place += kThreads) {
    float total = 1e-20F;
    for (int other = 0; other < count; ++other) total += gates[other];
    out.set(count + place, gates[place] / (k.normalizes ? total : 1) * k.scale);
  }
}

}  // namespace

void launch(const Stream& stream, const kernel::SelectKeys& selection) {
  start<score_keys>(stream, dim3(blocks_for(selection.most_keys, kWarp), selection.rows), kThreads,
                    kWarp * (selection.keys.channels | 1) * 4, selection);
  start<keep_best_keys>(stream, selection.rows, kThreads, 0, selection);
}

void launch(const Stream& stream, const kernel::Route& route) {
  start<route_rows>(stream, route.out.rows, kThreads, (route.logits.channels + route.out.channels) * 4, route);
}

}  // namespace gloam::cuda
