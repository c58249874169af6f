// Finding, reading and writing the rows of tensors, and summing across threads.
#pragma once

#include <cmath>

#include "backends/cuda/module/instructions.cuh"
#include "backends/cuda/module/stream.cuh"

namespace gloam::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xFFFFFFFF;

using Half = std::uint16_t;  // A BF16.

// Before this, a kernel may read only spans and weights, and may write nothing.
__device__ inline void follow_previous() {
  admit_next();
  wait_for_previous();
}

__device__ inline float low_of(unsigned both) { return __uint_as_float(both << 16); }
__device__ inline float high_of(unsigned both) { return __uint_as_float(both & 0xFFFF0000); }

struct Row {
  std::byte* data;
  bool is_bf16;

  __device__ float operator[](int channel) const {
    return is_bf16 ? low_of(reinterpret_cast<const Half*>(data)[channel])
                   : reinterpret_cast<const float*>(data)[channel];
  }
  __device__ void set(int channel, float value) const {
    if (is_bf16) {
      reinterpret_cast<Half*>(data)[channel] = static_cast<Half>(packed(value, 0));
    } else {
      reinterpret_cast<float*>(data)[channel] = value;
    }
  }
  __device__ Row from(Index channel) const { return {data + channel * (is_bf16 ? 2 : 4), is_bf16}; }
};

__device__ inline Row row_at(const float* values) {
  return {reinterpret_cast<std::byte*>(const_cast<float*>(values)), false};
}

struct Place {
  int sequence;
  int index;  // Among the sequence's rows of this run.
  Span span;

  __device__ int position() const { return span.held + index; }
};

__device__ inline Place place_of(const Tensor& x, int row) {
  for (int sequence = 0;; ++sequence) {
    const Span span = x.spans[sequence];
    if (row < span.first + span.count) return {sequence, row - span.first, span};
  }
}

// A sequence's first row, which for a kept tensor is that of its first run.
__device__ inline Row start_of(const Tensor& x, const Span& span) {
  if (x.kept_at >= 0) return {span.cache + span.capacity * x.kept_at, x.is_bf16};
  return Row{x.data, x.is_bf16}.from(Index{span.first} * x.channels);
}

__device__ inline Row row_of(const Tensor& x, int row) {
  if (x.kept_at < 0) return Row{x.data, x.is_bf16}.from(Index{row} * x.channels);
  const Place place = place_of(x, row);
  return start_of(x, place.span).from(Index{place.position()} * x.channels);
}

// The row of `operand` that goes with a row of x: the same one, or its sequence's if it is a vector.
__device__ inline Row row_beside(const Tensor& operand, const Tensor& x, int row) {
  return row_of(operand, operand.is_vector ? place_of(x, row).sequence : row);
}

// Keys that are not kept have no earlier rows, however many the sequence has had.
__device__ inline Span span_of_keys(const Tensor& keys, int sequence) {
  Span span = keys.spans[sequence];
  if (keys.kept_at < 0) span.held = 0;
  return span;
}

// The keys up to a query's own. Queries are the last rows of their sequence.
__device__ inline int keys_up_to(const Place& query, const Span& keys) {
  return keys.held + keys.count - (query.span.count - 1 - query.index);
}

__device__ inline int keys_seen(const kernel::Attention& attention, const Place& query, const Span& keys) {
  if (attention.causal) return keys_up_to(query, keys);
  const int all = keys.held + keys.count;
  if (attention.visible.channels == 0) return all;
  return max(1, min(all, reinterpret_cast<const int*>(attention.visible.data)[query.span.first + query.index]));
}

struct Sum {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Highest {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Every lane gets the result for its group of `kLanes` neighbours.
template <class Combine, int kLanes = kWarp>
__device__ float across_lanes(float value) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2)
    value = Combine()(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

// Every thread gets the result. It is also a barrier.
template <class Combine>
__device__ float across_block(float value) {
  __shared__ float of_warps[kWarp];
  value = across_lanes<Combine>(value);
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warps[0];
  for (int warp = 1; warp < static_cast<int>(blockDim.x) / kWarp; ++warp) value = Combine()(value, of_warps[warp]);
  __syncthreads();
  return value;
}

__device__ inline float activated(Activation function, float x) {
  switch (function) {
    case Activation::kGelu:
      return 0.5F * x * (1 + erff(x * 0.70710678F));
    case Activation::kGeluTanh:
      return 0.5F * x * (1 + tanhf(0.79788456F * (x + 0.044715F * x * x * x)));
    case Activation::kSilu:
      return x / (1 + expf(-x));
    case Activation::kRelu:
      return x < 0 ? 0 : x;
    case Activation::kElu:
      return x < 0 ? expm1f(x) : x;
    case Activation::kMish:
      return x * tanhf(log1pf(expf(x)));
    case Activation::kTanh:
      return tanhf(x);
    default:
      return x;
  }
}

}  // namespace gloam::cuda
