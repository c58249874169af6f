// A block brings one row into shared memory, and normalizes it on the way.
#pragma once

#include "backends/cuda/module/rows.cuh"

namespace gloam::cuda {

inline constexpr int kStagingThreads = 256;
inline constexpr int kSweep = 4 * kStagingThreads;  // The channels that a block reads at once.

// Four floats are skipped after every 32, so that lanes which read 4, 8, 16 or 32 channels each meet in no bank.
__host__ __device__ constexpr int staged_at(int channel) { return channel + channel / 32 * 4; }

__device__ inline float4& quad_at(float* staged, int channel) {
  return *reinterpret_cast<float4*>(staged + staged_at(channel));
}

__device__ inline float dot(float4 a, float4 b, float sum = 0) {
  return fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sum))));
}

// Four channels from `first` on, and from each sweep after. Beyond `count` they are zero. The row's type is looked at
// only once, so that all the loads are under way together.
template <int kSweeps>
__device__ void load_quads(Row row, int first, int count, float4 (&quads)[kSweeps]) {
  const bool aligned = count % 4 == 0 && reinterpret_cast<std::uintptr_t>(row.data) % (row.is_bf16 ? 8 : 16) == 0;
  if (aligned && row.is_bf16) {
    uint2 halves[kSweeps];
#pragma unroll
    for (int s = 0, c = first; s < kSweeps; ++s, c += kSweep)
      halves[s] = c < count ? reinterpret_cast<const uint2*>(row.data)[c / 4] : uint2{};
#pragma unroll
    for (int s = 0; s < kSweeps; ++s)
      quads[s] = {low_of(halves[s].x), high_of(halves[s].x), low_of(halves[s].y), high_of(halves[s].y)};
  } else if (aligned) {
#pragma unroll
    for (int s = 0, c = first; s < kSweeps; ++s, c += kSweep)
      quads[s] = c < count ? reinterpret_cast<const float4*>(row.data)[c / 4] : float4{};
  } else {
    const auto at = [&](int c) { return c < count ? row[c] : 0; };
#pragma unroll
    for (int s = 0, c = first; s < kSweeps; ++s, c += kSweep) quads[s] = {at(c), at(c + 1), at(c + 2), at(c + 3)};
  }
}

// Calls visit(channel, quad of a, quad of b) for this thread's channels below `depth`.
template <int kSweeps, class Visit>
__device__ void for_own_quads(Row a, Row b, int count, int depth, const Visit& visit) {
  for (int first = 4 * threadIdx.x; first < depth; first += kSweeps * kSweep) {
    float4 of_a[kSweeps];
    float4 of_b[kSweeps] = {};
    load_quads(a, first, count, of_a);
    if (b.data != nullptr) load_quads(b, first, count, of_b);
#pragma unroll
    for (int s = 0, c = first; s < kSweeps; ++s, c += kSweep) {
      if (c < depth) visit(c, of_a[s], of_b[s]);
    }
  }
}

__device__ inline void stage_layer_norm(const Normalizer& norm, const Tensor& x, int row, int depth, float* staged) {
  const int count = x.channels;
  float sum = 0;
  for_own_quads<2>(row_of(x, row), {}, count, depth, [&](int c, float4 quad, float4 /*none*/) {
    quad_at(staged, c) = quad;
    sum += quad.x + quad.y + quad.z + quad.w;
  });
  const float mean = across_block<Sum>(sum) / static_cast<float>(count);
  float squares = 0;
  for (int c = 4 * threadIdx.x; c < depth; c += kSweep) {
    float4& quad = quad_at(staged, c);
    const auto centred = [&](float value, int i) { return c + i < count ? value - mean : 0; };
    quad = {centred(quad.x, 0), centred(quad.y, 1), centred(quad.z, 2), centred(quad.w, 3)};
    squares = dot(quad, quad, squares);
  }
  const float inverse = rsqrtf(across_block<Sum>(squares) / static_cast<float>(count) + norm.epsilon);
  const bool modulated = norm.gain == nullptr;
  const Row gains = modulated ? row_beside(norm.scale, x, row) : row_at(norm.gain);
  const Row biases = modulated ? row_beside(norm.shift, x, row) : row_at(norm.bias);
  const auto scaled = [&](float value, float gain, float bias) {
    return value * inverse * (modulated ? 1 + gain : gain) + bias;
  };
  for_own_quads<2>(gains, biases, count, depth, [&](int c, float4 gain, float4 bias) {
    float4& quad = quad_at(staged, c);
    quad = {scaled(quad.x, gain.x, bias.x), scaled(quad.y, gain.y, bias.y), scaled(quad.z, gain.z, bias.z),
            scaled(quad.w, gain.w, bias.w)};
  });
}

// Stages `count` channels of a row from `first` on, and zeros up to `depth`. A norm takes the whole row. The result is
// what is staged times the returned factor, which saves RMSNorm a second pass.
__device__ inline float stage_row(const Normalizer& norm, const Tensor& x, int row, int first, int count, int depth,
                                  float* staged) {
  if (norm.centred) {
    stage_layer_norm(norm, x, row, depth, staged);
  } else if (norm.gain == nullptr) {
    for_own_quads<6>(row_of(x, row).from(first), {}, count, depth,
                     [&](int c, float4 quad, float4 /*none*/) { quad_at(staged, c) = quad; });
  } else {
    float squares = 0;
    for_own_quads<2>(row_of(x, row), row_at(norm.gain), count, depth, [&](int c, float4 quad, float4 gain) {
      quad_at(staged, c) = {quad.x * gain.x, quad.y * gain.y, quad.z * gain.z, quad.w * gain.w};
      squares = dot(quad, quad, squares);
    });
    return rsqrtf(across_block<Sum>(squares) / static_cast<float>(count) + norm.epsilon);
  }
  __syncthreads();
  return 1;
}

}  // namespace gloam::cuda
