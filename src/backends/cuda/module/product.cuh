// What the two ways of multiplying share: reading weights, and finishing sums.
#pragma once

#include "backends/cuda/module/rows.cuh"

namespace gloam::cuda {

// How many weights 16 bytes hold.
template <Form kForm>
inline constexpr int kLoadColumns = 32 >> static_cast<int>(kForm);

template <Form kForm>
inline constexpr bool kIsQuantized = kForm == Form::kInt4 || kForm == Form::kInt8;

__device__ inline unsigned word_of(uint4 bytes, int index) {
  return index == 0 ? bytes.x : index == 1 ? bytes.y : index == 2 ? bytes.z : bytes.w;
}

// Four of the weights in 16 bytes, or their codes less the middle one.
template <Form kForm>
__device__ float4 quad_of(uint4 bytes, int quad) {
  if constexpr (kForm == Form::kF32) {
    return {__uint_as_float(bytes.x), __uint_as_float(bytes.y), __uint_as_float(bytes.z), __uint_as_float(bytes.w)};
  } else if constexpr (kForm == Form::kBf16) {
    const unsigned first = word_of(bytes, 2 * quad);
    const unsigned second = word_of(bytes, 2 * quad + 1);
    return {low_of(first), high_of(first), low_of(second), high_of(second)};
  } else {
    const unsigned codes =
        kForm == Form::kInt8 ? word_of(bytes, quad) : word_of(bytes, quad / 2) >> (quad % 2 * 4) & 0x0F0F0F0F;
    // As the lowest byte of 2^23, a code is a float already, and converting integers is slow.
    constexpr float kMiddle = 0x1p23F + (kForm == Form::kInt8 ? 128 : 8);
    const auto code = [&](int i) { return __uint_as_float(__byte_perm(codes, 0x4B000000, 0x7650 + i)) - kMiddle; };
    return {code(0), code(1), code(2), code(3)};
  }
}

__device__ inline const std::byte* weight_row(const WeightMatrix& weights, int row) {
  return weights.data + Index{row} * weights.row_bytes;
}

__device__ inline float scale_of(const WeightMatrix& weights, const std::byte* row, int column) {
  return reinterpret_cast<const float*>(row + weights.scales_at)[column >> weights.group_bits];
}

__device__ inline float offset_of(const WeightMatrix& weights, const std::byte* row, int column) {
  return scale_of(weights, row, weights.depth + column);
}

// Two sums that are finished together.
struct Pair {
  const Outlet* outlet;
  int rows[2];      // Of the matrix.
  int channels[2];  // Of the output. The second is negative if there is only one.
  int angle;        // Negative unless they turn.
};

__device__ inline Pair pair_of(const Epilogue& epilogue, int head, int index) {
  int which = 0;
  while (which + 1 < epilogue.outlet_count && index >= epilogue.outlets[which + 1].first_pair) ++which;
  const Outlet& outlet = epilogue.outlets[which];
  index -= outlet.first_pair;
  const int outputs = epilogue.heads == 1 ? outlet.out.channels : outlet.out.channels / epilogue.heads;
  if (outlet.gated) return {&outlet, {outlet.first_row + index, outlet.first_row + outputs + index}, {index, -1}, -1};
  int first = head * outputs + 2 * index;
  int second = 2 * index + 1 < outputs ? first + 1 : -1;
  int angle = -1;
  if (const int angles = outlet.angles.channels / 2; angles > 0 && index % (outlet.head_size / 2) < angles) {
    angle = index % (outlet.head_size / 2);
    if (outlet.pairing == Pairing::kHalves) {
      first -= angle;
      second = first + angles;
    }
  }
  return {&outlet, {outlet.first_row + first, outlet.first_row + max(first, second)}, {first, second}, angle};
}

// What finishing a pair reads. It is fetched apart, so that the wait for it can overlap with other work.
struct Operands {
  std::byte* out;
  float2 factors = {1, 1};
  float2 addends = {0, 0};
  float sine = 0;
};

__device__ inline float2 biases_of(const Epilogue& epilogue, const Pair& pair) {
  return epilogue.bias != nullptr ? float2{epilogue.bias[pair.rows[0]], epilogue.bias[pair.rows[1]]} : float2{};
}

__device__ inline Operands operands_of(const Pair& pair, int row) {
  const Outlet& outlet = *pair.outlet;
  const auto both = [&](Row source) {
    return float2{source[pair.channels[0]], source[max(pair.channels[0], pair.channels[1])]};
  };
  Operands operands{row_of(outlet.out, row).data};
  if (outlet.factor.channels > 0) operands.factors = both(row_beside(outlet.factor, outlet.out, row));
  if (outlet.addend.channels > 0) operands.addends = both(row_of(outlet.addend, row));
  if (pair.angle >= 0) {
    const Row angles = row_of(outlet.angles, row);
    operands.factors = {angles[pair.angle], angles[pair.angle]};
    operands.sine = angles[outlet.angles.channels / 2 + pair.angle];
  }
  return operands;
}

// The sums include their biases.
__device__ inline void finish_pair(const Pair& pair, const Operands& operands, float first, float second) {
  const Outlet& outlet = *pair.outlet;
  if (outlet.activation != Activation::kNone) {
    first = activated(outlet.activation, first);
    if (!outlet.gated) second = activated(outlet.activation, second);
  }
  if (outlet.gated) first *= second;
  const Row out{operands.out, outlet.out.is_bf16};
  out.set(pair.channels[0], first * operands.factors.x - second * operands.sine + operands.addends.x);
  if (pair.channels[1] >= 0)
    out.set(pair.channels[1], second * operands.factors.y + first * operands.sine + operands.addends.y);
}

}  // namespace gloam::cuda
