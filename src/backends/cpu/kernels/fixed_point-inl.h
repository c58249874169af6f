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

// Products of two vectors that are scaled so are bounded by Cauchy and Schwarz.
HWY_INLINE float euclidean_scale(const float* values, Index count) {
  Floats squares = hn::Zero(kF32);
  for (Index i = 0; i < count; i += kLanes)
    squares = hn::MulAdd(hn::LoadU(kF32, values + i), hn::LoadU(kF32, values + i), squares);
  return scale_for(std::sqrt(hn::ReduceSum(kF32, squares)));
}

// A value that is no number needs no care, since it reaches the result through the scale.
HWY_INLINE Ints codes_of(Floats values, float scale) {
  // Adding this rounds to a whole number, and leaves that in the low 16 bits.
  return hn::BitCast(kI32, hn::MulAdd(values, all(1 / scale), all(0x1.8p23F)));
}

HWY_INLINE Words paired_codes(Floats first, Floats second, float scale) {
  return hn::BitCast(kU32, hn::ConcatEven(kI16, hn::BitCast(kI16, codes_of(second, scale)),
                                          hn::BitCast(kI16, codes_of(first, scale))));
}

// `codes` may lie where the values do.
HWY_INLINE void encode(const float* values, Index count, float scale, std::byte* codes) {
  for (Index i = 0; i < count; i += 2 * kLanes) {
    const Words pairs = paired_codes(hn::LoadU(kF32, values + i), hn::LoadU(kF32, values + i + kLanes), scale);
    hn::StoreU(hn::BitCast(kF32, pairs), kF32, reinterpret_cast<float*>(codes) + i / 2);
  }
}

// Turns `count` floats into an input row of multiply(), in place: their codes, and then their scale.
HWY_INLINE void encode_inputs(std::byte* row, Index count, float scale) {
  auto* values = reinterpret_cast<float*>(row);
  encode(values, count, scale, row);
  values[count / 2] = scale;
}

HWY_INLINE void encode_query(std::byte* row, Index count) {
  encode_inputs(row, count, euclidean_scale(reinterpret_cast<const float*>(row), count));
}

// Weights take on the scales of the values that they mix. It is their plain sum that bounds such a mixture.
HWY_INLINE void encode_weights(std::byte* row, Index count, const float* value_scales) {
  auto* weights = reinterpret_cast<float*>(row);
  Floats sums = hn::Zero(kF32);
  for (Index i = 0; i < count; i += kLanes) {
    const Floats scaled = hn::Mul(hn::LoadU(kF32, weights + i), hn::LoadU(kF32, value_scales + i));
    hn::StoreU(scaled, kF32, weights + i);
    sums = hn::Add(sums, scaled);
  }
  encode_inputs(row, count, scale_for(hn::ReduceSum(kF32, sums)));
}

// A tile takes passes of so many vectors, and fetches before each.
inline constexpr int kVectors = 2;
inline constexpr Index kPasses = kStripWidth / (kVectors * kLanes);

// With `ByKey`, the strip's outputs have scales and the sums start afresh. Without, they are added to.
template <int Rows, bool ByKey>
HWY_NOINLINE void multiply_tile(const Tile& given, Prefetcher& prefetcher, const float* key_scales) {
  const Tile tile = given;
  for (Index lane = 0; lane < kStripWidth; lane += kVectors * kLanes) {
    prefetcher.fetch_some();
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
        const Floats sum = hn::ConvertTo(kF32, sums[r][v]);
        hn::StoreU(ByKey ? hn::Mul(hn::Mul(sum, scale), hn::LoadU(kF32, key_scales + lane + v * kLanes))
                         : hn::MulAdd(sum, scale, hn::LoadU(kF32, out)),
                   kF32, out);
      }
    }
  }
}

// At most `Rows` input rows times a strip of codes, which lie as a bf16 strip's values do.
template <bool ByKey, int Rows = kFloatTileRows>
HWY_INLINE void multiply(const Tile& tile, Index rows, Prefetcher& prefetcher, const float* key_scales = nullptr) {
  if (rows == Rows) return multiply_tile<Rows, ByKey>(tile, prefetcher, key_scales);
  if constexpr (Rows > 1) multiply<ByKey, Rows - 1>(tile, rows, prefetcher, key_scales);
}

}  // namespace gloam::cpu::HWY_NAMESPACE::fixed_point
HWY_AFTER_NAMESPACE();

#endif
