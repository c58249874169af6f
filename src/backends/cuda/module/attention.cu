// Attention one query at a time, for any size and type. Decoding has too few queries to fill a GPU, so there several
// blocks share the keys of each, and the last to finish joins their results.
#include <algorithm>

#include "backends/cuda/module/rows.cuh"

namespace gloam::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kTileKeys = 64;
constexpr int kLanesPerKey = kThreads / kTileKeys;
constexpr int kMostSplits = 16;

// `kWidth` neighbouring elements of a row: 16 bytes, or one.
template <class Element, int kWidth>
__device__ void load_elements(const Element* source, float (&values)[kWidth]) {
  if constexpr (kWidth == 1) {
    values[0] = Row{reinterpret_cast<std::byte*>(const_cast<Element*>(source)), sizeof(Element) == 2}[0];
  } else {
    const uint4 bytes = *reinterpret_cast<const uint4*>(source);
    const unsigned words[] = {bytes.x, bytes.y, bytes.z, bytes.w};
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
      if constexpr (sizeof(Element) == 4) {
        values[i] = __uint_as_float(words[i]);
      } else {
        values[i] = i % 2 == 0 ? low_of(words[i / 2]) : high_of(words[i / 2]);
      }
    }
  }
}

// One head of one sequence's keys or values.
template <class Element>
struct Head {
  __device__ Head(const Tensor& x, const Span& span, int head, int heads)
      : size(x.channels / heads),
        stride(x.channels),
        first(reinterpret_cast<const Element*>(start_of(x, span).data) + head * size) {}

  __device__ const Element* at(int position) const { return first + Index{position} * stride; }

  // This lane's share of query · key.
  template <int kWidth>
  __device__ float partial_score(const float* query, int position) const {
    float sum = 0;
#pragma unroll 4
    for (int c = threadIdx.x % kLanesPerKey * kWidth; c < size; c += kLanesPerKey * kWidth) {
      float key[kWidth];
      load_elements(at(position) + c, key);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sum += key[i] * query[c + i];
    }
    return sum;
  }

  int size;
  int stride;
  const Element* first;
};

// A softmax that is under way. Weights count from the highest score so far.
struct Softmax {
  float highest = -1e30F;  // Finite, so that a tile with no key to see changes nothing.
  float total = 0;
};

// `parts` holds, for each block, its softmax and then its weighted sums. Other blocks wrote it, so the cache is passed.
__device__ void join_parts(const float* parts, int count, int size, Row out) {
  const int lane = threadIdx.x % kWarp;
  const float* own = parts + lane * (size + 2);
  const Softmax softmax = lane < count ? Softmax{__ldcg(own), __ldcg(own + 1)} : Softmax();
  const float weight = expf(softmax.highest - across_lanes<Highest>(softmax.highest));
  const float share = weight / across_lanes<Sum>(weight * softmax.total);
  for (int first = 0; first < size; first += kThreads) {
    const int c = first + threadIdx.x;
    float values[kMostSplits];
#pragma unroll
    for (int part = 0; part < kMostSplits; ++part)
      values[part] = part < count && c < size ? __ldcg(parts + part * (size + 2) + 2 + c) : 0;
    float sum = 0;
#pragma unroll
    for (int part = 0; part < kMostSplits; ++part) sum += values[part] * __shfl_sync(kAllLanes, share, part);
    if (c < size) out.set(c, sum);
  }
}

// The grid is [rows, heads, splits]. Split s takes the tiles s, s + splits, and so on.
template <class Element, int kWidth>
__global__ void __launch_bounds__(kThreads, 4)
    attend(const __grid_constant__ kernel::Attention k, float* all_parts, int* counters) {
  __shared__ float scores[kTileKeys];
  __shared__ int positions[kTileKeys];
  __shared__ float sums_of_groups[kThreads * kWidth];
  __shared__ bool is_last;
  admit_next();
  const int row = blockIdx.x;
  const int head = blockIdx.y;
  const int key_head = head / (k.heads / k.key_heads);
  const Place place = place_of(k.queries, row);
  const Span span = span_of_keys(k.keys, place.sequence);
  const Head<Element> keys(k.keys, span, key_head, k.key_heads);
  const Head<Element> values(k.values, span, key_head, k.key_heads);
  const Head<Element> rotated_keys(k.rotated_keys, span, 0, 1);
  const bool selects = k.selection.channels > 0;
  if (const int key = blockIdx.z * kTileKeys + threadIdx.x / 2;
      kWidth > 1 && !selects && threadIdx.x < 2 * kTileKeys && key < span.held) {
    prefetch(threadIdx.x % 2 == 0 ? keys.at(key) : values.at(key), values.size * sizeof(Element));
  }
  wait_for_previous();

  const int seen = selects ? min(keys_seen(k, place, span), k.selection.channels - 1) : keys_seen(k, place, span);
  const int splits = min(static_cast<int>(gridDim.z), (seen + kTileKeys - 1) / kTileKeys);
  if (static_cast<int>(blockIdx.z) >= splits) return;
  float* query = dynamic_shared<float>();
  for (int c = threadIdx.x; c < keys.size + rotated_keys.size; c += kThreads) {
    query[c] = k.scale * (c < keys.size ? row_of(k.queries, row)[head * keys.size + c]
                                        : row_of(k.rotated_queries, row)[head * rotated_keys.size + c - keys.size]);
  }

  // For the weighted sum, a thread takes a few channels, and shares the keys with those that take the same.
  const int columns = values.size / kWidth;
  const int groups = min(kThreads / columns, kTileKeys);
  const int group = threadIdx.x / columns;
  const int channel = threadIdx.x % columns * kWidth;
  float sums[kWidth] = {};
  Softmax softmax;
  for (int first = blockIdx.z * kTileKeys; first < seen; first += splits * kTileKeys) {
    __syncthreads();
    const int slot = threadIdx.x / kLanesPerKey;
    int position = first + slot < seen ? first + slot : -1;
    if (selects && position >= 0) position = static_cast<int>(row_of(k.selection, row)[position]);
    const int source = max(position, 0);
    const float score =
        across_lanes<Sum, kLanesPerKey>(keys.template partial_score<kWidth>(query, source) +
                                        rotated_keys.template partial_score<kWidth>(query + keys.size, source));
    if (threadIdx.x % kLanesPerKey == 0) {
      scores[slot] = position >= 0 ? score : -INFINITY;
      positions[slot] = source;
    }
    __syncthreads();

    const float2 two = {scores[threadIdx.x % kWarp], scores[kWarp + threadIdx.x % kWarp]};
    const float highest = fmaxf(softmax.highest, across_lanes<Highest>(fmaxf(two.x, two.y)));
    const float fading = expf(softmax.highest - highest);
    softmax = {highest, softmax.total * fading + across_lanes<Sum>(expf(two.x - highest) + expf(two.y - highest))};
#pragma unroll
    for (float& sum : sums) sum *= fading;
#pragma unroll 4
    for (int key = group < groups ? group : kTileKeys; key < kTileKeys; key += groups) {
      float value[kWidth];
      load_elements(values.at(positions[key]) + channel, value);
      const float weight = expf(scores[key] - highest);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) sums[i] += weight * value[i];
    }
  }

#pragma unroll
  for (int i = 0; i < kWidth; ++i) sums_of_groups[threadIdx.x * kWidth + i] = sums[i];
  __syncthreads();
  const Row out = row_of(k.out, row).from(head * values.size);
  const Index query_index = Index{row} * k.heads + head;
  float* parts = all_parts + query_index * gridDim.z * (values.size + 2);
  float* part = parts + blockIdx.z * (values.size + 2);
  for (int c = threadIdx.x; c < values.size; c += kThreads) {
    float sum = 0;
    for (int g = 0; g < groups; ++g) sum += sums_of_groups[g * values.size + c];
    if (splits == 1) {
      out.set(c, sum / softmax.total);
    } else {
      part[2 + c] = sum;
    }
  }
  if (splits == 1) return;
  __syncthreads();
  if (threadIdx.x == 0) {
    part[0] = softmax.highest;
    part[1] = softmax.total;
    __threadfence();
    is_last = atomicAdd(&counters[query_index], 1) == splits - 1;
    if (is_last) counters[query_index] = 0;
    __threadfence();
  }
  __syncthreads();
  if (is_last) join_parts(parts, splits, values.size, out);
}

template <class Element>
void launch_for(const Stream& stream, const kernel::Attention& attention) {
  constexpr int kWidth = 16 / sizeof(Element);
  const int size = attention.keys.channels / attention.key_heads;
  const int rotated_size = attention.rotated_keys.channels;
  const Index queries = Index{attention.out.rows} * attention.heads;
  const Index room = std::min(knob("K_ATT", 2) * stream.multiprocessors, Stream::kCounters);
  const dim3 grid(attention.out.rows, attention.heads, std::clamp<Index>(room / queries, 1, kMostSplits));
  auto* parts = reinterpret_cast<float*>(stream.workspace);
  const int shared_bytes = (size + rotated_size) * 4;
  if (size % kWidth == 0 && rotated_size % kWidth == 0) {
    start<attend<Element, kWidth>>(stream, grid, kThreads, shared_bytes, attention, parts, stream.counters);
  } else {
    start<attend<Element, 1>>(stream, grid, kThreads, shared_bytes, attention, parts, stream.counters);
  }
}

}  // namespace

void launch(const Stream& stream, const kernel::Attention& attention) {
  if (attention.out.rows == 0 || try_in_tiles(stream, attention)) return;
  attention.keys.is_bf16 ? launch_for<Half>(stream, attention) : launch_for<float>(stream, attention);
}

}  // namespace gloam::cuda
