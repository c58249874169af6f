// An encoder's attention in int8, which AVX-512's VNNI multiplies at least twice as fast as bf16.
//
// Scores and mixtures are the same product: rows of unsigned codes, each with a scale, times a strip of signed ones.
// Queries and keys are spread, like a matmul's inputs, and have a scale each. Within a block, so has each channel of
// the values, and each query's weights.
#if defined(GLOAM_INT8_ATTENTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_INT8_ATTENTION_INL_H
#undef GLOAM_INT8_ATTENTION_INL_H
#else
#define GLOAM_INT8_ATTENTION_INL_H
#endif

#include "backends/cpu/kernels/kv_block.h"
#include "backends/cpu/kernels/matmul.h"
#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE::int8_attention {

inline constexpr bool kIsFaster = kHasVnni && kLanes == 16;

inline constexpr int kQueryMiddle = 128;

HWY_INLINE Floats scales_for(Ints largest) {
  return hn::Mul(hn::BitCast(kF32, hn::Max(largest, hn::BitCast(kI32, all(1e-30F)))), all(1.0F / 127));
}

struct Encoded {
  float scale;
  int sum;  // Of the codes, counted from their middle.
};

// Spreads a query or a key of `size` channels, times `factor`, and writes its codes, which count from `middle`.
HWY_INLINE Encoded encode(const float* head, Index size, float factor, int middle, std::uint8_t* codes) {
  HWY_ALIGN float spread[kLargestInt8Head];
  cpu::spread_row(head, size, factor, spread);
  const float scale = largest_magnitude(spread, size) / 127;
  return {scale, store_codes(spread, size, scale, middle, codes)};
}

// An input row is its codes, and then their scale.
HWY_INLINE void encode_query(const float* query, Index size, std::byte* row) {
  reinterpret_cast<float*>(row)[size / 4] =
      encode(query, size, 1.0F / kSpreadWidth, kQueryMiddle, reinterpret_cast<std::uint8_t*>(row)).scale;
}

HWY_INLINE void store_key(const float* key, Index size, Index lane, std::byte* strip) {
  std::uint32_t words[kLargestInt8Head / 4];
  const auto [scale, sum] = encode(key, size, 1, 0, reinterpret_cast<std::uint8_t*>(words));
  auto& header = *reinterpret_cast<Int8StripHeader*>(strip);
  header.scales[lane] = scale;
  header.starts[lane] = static_cast<std::int32_t>(Index{-kQueryMiddle} * sum);
  auto* steps = reinterpret_cast<std::uint32_t*>(strip + sizeof header);
  for (Index step = 0; step < size / 4; ++step) steps[step * kStripWidth + lane] = words[step];
}

// A vector's worth of channels of a block's `count` values, which are `stride` floats apart.
HWY_INLINE void store_values(const float* values, Index stride, Index count, Index lane, std::byte* strip) {
  Ints largest = hn::Zero(kI32);
  for (Index key = 0; key < count; ++key) largest = larger_magnitudes(largest, hn::LoadU(kF32, values + key * stride));
  auto& header = *reinterpret_cast<Int8StripHeader*>(strip);
  hn::StoreU(scales_for(largest), kF32, header.scales + lane);
  hn::StoreU(hn::Zero(kI32), kI32, header.starts + lane);
  const Floats inverse = hn::Div(all(1), scales_for(largest));
  auto* steps = reinterpret_cast<std::uint32_t*>(strip + sizeof header) + lane;
  Words quad = hn::Zero(kU32);
  for (Index key = 0; key < round_up(count, 4); ++key) {
    const Floats value = key < count ? hn::LoadU(kF32, values + key * stride) : hn::Zero(kF32);
    quad =
        hn::Or(hn::ShiftRight<8>(quad), hn::ShiftLeft<24>(hn::BitCast(kU32, nearest_small(hn::Mul(value, inverse)))));
    if (key % 4 == 3) hn::StoreU(quad, kU32, steps + key / 4 * kStripWidth);
  }
}

// The whole number nearest to 2^x, in the low 16 bits of each lane. The error before rounding is about 1e-4 of it.
HWY_INLINE Floats rounded_exp2_of(Floats x) {
  const Floats fraction = hn::Sub(x, hn::Floor(x));
  const Floats series =
      hn::MulAdd(hn::MulAdd(all(0.07706704F), fraction, all(0.22764499F)), fraction, all(0.69511679F));
  return hn::Add(hn::MulByFloorPow2(hn::MulAdd(series, fraction, all(1)), x), all(0x1.8p23F));
}

// Turns a block's scores into an input row of weights, two to the power of score * scale - highest, which count for
// `worth` each. Returns their sum as rounded, lane by lane, so that what the values have in common passes unchanged.
HWY_INLINE Floats encode_weights(const float* scores, Index keys, float scale, Floats highest, Floats worth,
                                 std::byte* row) {
  constexpr hn::ScalableTag<std::int16_t> kI16;
  constexpr float kLog2Of255 = 7.9943534F;
  const Floats shift = hn::Sub(highest, all(kLog2Of255));
  const auto levels = [&](Index i) {
    return hn::BitCast(kI16, rounded_exp2_of(hn::MulSub(hn::Load(kF32, scores + i), all(scale), shift)));
  };
  const auto pair = [&](Index i) { return hn::ConcatEven(kI16, levels(i + kLanes), levels(i)); };
  Ints sums = hn::Zero(kI32);
  for (Index i = 0; i < kBlockKeys; i += 4 * kLanes) {
    const Codes codes = hn::OrderedDemote2To(kU8, pair(i), pair(i + 2 * kLanes));
    hn::StoreU(codes, kU8, reinterpret_cast<std::uint8_t*>(row) + i);
    sums = hn::SumOfMulQuadAccumulate(kI32, codes, hn::Set(kI8, 1), sums);
  }
  const Floats step = hn::Mul(worth, all(1.0F / 255));
  reinterpret_cast<float*>(row)[keys / 4] = hn::GetLane(step);
  return hn::Mul(hn::ConvertTo(kF32, sums), step);
}

template <int Rows>
HWY_NOINLINE void multiply_tile(const Tile& given) {
  constexpr int kVectors = kStripWidth / kLanes;
  const Tile tile = given;
  const auto& header = *reinterpret_cast<const Int8StripHeader*>(tile.strip);
  Ints sums[Rows][kVectors];
  for (int r = 0; r < Rows; ++r) {
    for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::LoadU(kI32, header.starts + v * kLanes);
  }
  const auto* step = reinterpret_cast<const std::int8_t*>(tile.strip + sizeof header);
  for (Index k = 0; k < tile.depth; k += 4, step += kStripStepBytes) {
    InputCodes codes[kVectors];
    for (int v = 0; v < kVectors; ++v) codes[v] = hn::LoadU(kI8, step + v * kVectorBytes);
    for (int r = 0; r < Rows; ++r) {
      const Codes quad = broadcast_word(kU8, tile.inputs + r * tile.input_stride + k);
      for (int v = 0; v < kVectors; ++v) sums[r][v] = hn::SumOfMulQuadAccumulate(kI32, quad, codes[v], sums[r][v]);
    }
  }
  for (int r = 0; r < Rows; ++r) {
    const Floats scale = broadcast_word(kF32, tile.inputs + r * tile.input_stride + tile.depth);
    for (int v = 0; v < kVectors; ++v) {
      float* out = tile.sums + r * tile.sum_stride + v * kLanes;
      const Floats sum = hn::Mul(hn::ConvertTo(kF32, sums[r][v]), hn::LoadU(kF32, header.scales + v * kLanes));
      hn::StoreU(hn::MulAdd(sum, scale, tile.accumulate ? hn::LoadU(kF32, out) : hn::Zero(kF32)), kF32, out);
    }
  }
}

// At most `Rows` input rows times a strip.
template <int Rows = kFloatTileRows>
HWY_INLINE void multiply(const Tile& tile, Index rows) {
  if (rows == Rows) return multiply_tile<Rows>(tile);
  if constexpr (Rows > 1) multiply<Rows - 1>(tile, rows);
}

}  // namespace gloam::cpu::HWY_NAMESPACE::int8_attention
HWY_AFTER_NAMESPACE();

#endif
