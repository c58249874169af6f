// Products in 16-bit fixed point, which AVX2 makes about one and a half times as fast as those of floats.
//
// A vector is scaled by its norm, not by its largest element. That bounds every sum, so none leaves its 32 bits.
#if defined(GLOAM_FIXED_POINT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_FIXED_POINT_INL_H
#undef GLOAM_FIXED_POINT_INL_H
#else
#define GLOAM_FIXED_POINT_INL_H
#endif

#include <algorithm>
#include <cmath>

#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE::fixed_point {

inline constexpr bool kIsFaster = HWY_ARCH_X86_64 && HWY_TARGET == HWY_AVX2;

inline constexpr hn::ScalableTag<std::int16_t> kI16;

// What one step of a code is worth. The codes' norm stays far enough below 2^15 for their rounding.
HWY_INLINE float scale_for(float norm) { return std::max(norm, 1e-30F) / 32000; }

// `even` takes the low half of each lane.
HWY_INLINE Words paired_codes(Floats even, Floats odd) {
  return hn::BitCast(kU32, hn::OddEven(hn::BitCast(kI16, hn::ShiftLeft<16>(hn::NearestInt(odd))),
                                       hn::BitCast(kI16, hn::NearestInt(even))));
}

// Writes the codes of `count` bf16 values, by their Euclidean norm, and returns their scale.
HWY_INLINE float encode_bf16(const std::byte* values, Index count, std::byte* codes) {
  const auto pairs_at = [&](Index i) { return hn::LoadU(kBf16, reinterpret_cast<const hwy::bfloat16_t*>(values) + i); };
  Floats even_squares = hn::Zero(kF32);
  Floats odd_squares = hn::Zero(kF32);
  for (Index i = 0; i < count; i += 2 * kLanes) {
    const Floats even = hn::PromoteEvenTo(kF32, pairs_at(i));
    const Floats odd = hn::PromoteOddTo(kF32, pairs_at(i));
    even_squares = hn::MulAdd(even, even, even_squares);
    odd_squares = hn::MulAdd(odd, odd, odd_squares);
  }
  const float scale = scale_for(std::sqrt(hn::ReduceSum(kF32, hn::Add(even_squares, odd_squares))));
  const Floats inverse = all(1 / scale);
  for (Index i = 0; i < count; i += 2 * kLanes) {
    const Words words = paired_codes(hn::Mul(hn::PromoteEvenTo(kF32, pairs_at(i)), inverse),
                                     hn::Mul(hn::PromoteOddTo(kF32, pairs_at(i)), inverse));
    hn::StoreU(words, kU32, reinterpret_cast<std::uint32_t*>(codes) + i / 2);
  }
  return scale;
}

// Products of two Euclidean codes are bounded by Cauchy and Schwarz. Weights that mix such codes need their plain sum.
enum class Norm : std::uint8_t { kEuclidean, kSum };

// Turns `count` floats into an input row of multiply(), in place: their codes, and then their scale.
template <Norm By>
HWY_INLINE void encode_inputs(std::byte* row, Index count) {
  auto* values = reinterpret_cast<float*>(row);
  Floats sums = hn::Zero(kF32);
  for (Index i = 0; i < count; i += kLanes) {
    const Floats each = hn::LoadU(kF32, values + i);
    sums = By == Norm::kSum ? hn::Add(each, sums) : hn::MulAdd(each, each, sums);
  }
  const float sum = hn::ReduceSum(kF32, sums);
  const float scale = scale_for(By == Norm::kSum ? sum : std::sqrt(sum));
  const auto codes_at = [&](Index i) { return hn::NearestInt(hn::Mul(hn::LoadU(kF32, values + i), all(1 / scale))); };
  for (Index i = 0; i < count; i += 2 * kLanes)
    hn::StoreU(hn::BitCast(kF32, hn::OrderedDemote2To(kI16, codes_at(i), codes_at(i + kLanes))), kF32, values + i / 2);
  values[count / 2] = scale;
}

template <int Rows>
HWY_NOINLINE void multiply_tile(const Tile tile) {
  constexpr int kVectors = 2;
  for (Index lane = 0; lane < kStripWidth; lane += kVectors * kLanes) {
    Ints sums[Rows][kVectors];
    for (int r = 0; r < Rows; ++r) {
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::Zero(kI32);
    }
    const std::byte* strip = tile.strip + lane * 4;
#pragma GCC unroll 2
    for (Index step = 0; step < tile.depth / 2; ++step, strip += kStripStepBytes) {
      hn::Vec<decltype(kI16)> codes[kVectors];
      for (int v = 0; v < kVectors; ++v)
        codes[v] = hn::LoadU(kI16, reinterpret_cast<const std::int16_t*>(strip + v * kVectorBytes));
      for (int r = 0; r < Rows; ++r) {
        const auto pair = broadcast_word(kI16, tile.inputs + r * tile.input_stride + step * 4);
        for (int v = 0; v < kVectors; ++v) {
          sums[r][v] = hn::Add(sums[r][v], hn::WidenMulPairwiseAdd(kI32, codes[v], pair));
          keep_in_register(sums[r][v]);
        }
      }
    }
    for (int r = 0; r < Rows; ++r) {
      const Floats scale = broadcast_word(kF32, tile.inputs + r * tile.input_stride + tile.depth * 2);
      for (int v = 0; v < kVectors; ++v) {
        float* out = tile.sums + r * tile.sum_stride + lane + v * kLanes;
        const Floats earlier = tile.accumulate ? hn::LoadU(kF32, out) : hn::Zero(kF32);
        hn::StoreU(hn::MulAdd(hn::ConvertTo(kF32, sums[r][v]), scale, earlier), kF32, out);
      }
    }
  }
}

// At most `Rows` input rows times a strip of codes, which lie as a bf16 strip's values do. The strip's own scales are
// left to the caller.
template <int Rows = kFloatTileRows>
HWY_INLINE void multiply(const Tile& tile, Index rows) {
  if (rows == Rows) return multiply_tile<Rows>(tile);
  if constexpr (Rows > 1) multiply<Rows - 1>(tile, rows);
}

}  // namespace gloam::cpu::HWY_NAMESPACE::fixed_point
HWY_AFTER_NAMESPACE();

#endif
