// The innermost loops: a few input rows times one strip, held in registers.
//
// Every output is summed in the order of its inputs, whatever the tile's shape. That is what makes a row's result
// independent of the rows around it.
#if defined(GLOAM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_TILE_INL_H
#undef GLOAM_TILE_INL_H
#else
#define GLOAM_TILE_INL_H
#endif

#include "backends/cpu/kernels/dot_products.h"
#include "backends/cpu/kernels/strip.h"
#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

inline constexpr int kTileRows = kLanes == 16 ? 8 : 4;  // Two vectors of sums a row fill half the registers.
// Sums of floats wait four cycles for each other, and eight of them would only just keep two pipes busy.
inline constexpr int kFloatTileRows = kLanes == 16 ? 8 : 5;
inline constexpr Index kVectorBytes = kLanes * 4;

// With dot-product instructions for bf16, inputs are rounded to it. Elsewhere the weights are widened instead.
inline constexpr bool kBf16Inputs = HWY_NATIVE_DOT_BF16 != 0;

// The set that Highway chooses for the processors with AMX.
inline constexpr bool kHandsOnToAmx = HWY_ARCH_X86_64 && HWY_TARGET == HWY_AVX3_DL;

// Hardware prefetchers stop at page boundaries, which a stream of weights crosses every 32 steps.
inline constexpr Index kPrefetchBytes = 2048;

template <int Vectors>
HWY_INLINE void prefetch_ahead(const std::byte* weights) {
  prefetch_lines<Cache::kFirst>(weights + kPrefetchBytes, Vectors * kVectorBytes);
}

// Writes two vectors of an input row, from channel `position` on, as a float tile reads them, or AMX.
template <Precision Form, bool ForAmx = false>
HWY_INLINE void store_tile_inputs(Floats first, Floats second, Index position, std::byte* row) {
  if constexpr (ForAmx) {
#if HWY_TARGET == HWY_AVX3_DL
    asm("vcvtne2ps2bf16 %0, %1, %0" : "+v"(first.raw) : "v"(second.raw));
    hn::StoreU(first, kF32, reinterpret_cast<float*>(row) + position / 2);
#endif
  } else if constexpr (Form == Precision::kBf16 && kBf16Inputs) {
    hn::StoreU(hn::OrderedDemote2To(kBf16, first, second), kBf16, reinterpret_cast<hwy::bfloat16_t*>(row) + position);
  } else {
    hn::StoreU(first, kF32, reinterpret_cast<float*>(row) + position);
    hn::StoreU(second, kF32, reinterpret_cast<float*>(row) + position + kLanes);
  }
}

// Each lane of the two factors holds a pair of bf16.
HWY_INLINE Floats add_pairs_of_products(Floats a, Floats b, Floats sums) {
  Floats odd = hn::Zero(kF32);
  const Floats even = hn::ReorderWidenMulAccumulate(kF32, hn::BitCast(kBf16, a), hn::BitCast(kBf16, b), sums, odd);
  return hn::RearrangeToOddPlusEven(even, odd);
}

// sums += weights · inputs, for one step of a strip: one f32, or a pair of bf16.
template <Precision Form, int Rows, int Vectors>
HWY_INLINE void multiply_step(const Tile& tile, const float* step, Index index, Floats (&sums)[Rows][Vectors]) {
  constexpr bool kWidens = Form == Precision::kBf16 && !kBf16Inputs;
  constexpr Index kParts = kWidens ? 2 : 1;
  for (Index part = 0; part < kParts; ++part) {
    Floats weights[Vectors];
    for (int v = 0; v < Vectors; ++v) {
      weights[v] = hn::LoadU(kF32, step + v * kLanes);
      const auto pairs = hn::BitCast(kBf16, weights[v]);
      if (kWidens) weights[v] = part == 0 ? hn::PromoteEvenTo(kF32, pairs) : hn::PromoteOddTo(kF32, pairs);
    }
    for (int r = 0; r < Rows; ++r) {
      const Floats input = broadcast_word(kF32, tile.inputs + r * tile.input_stride + (index * kParts + part) * 4);
      for (int v = 0; v < Vectors; ++v) {
        if constexpr (Form == Precision::kBf16 && kBf16Inputs) {
          sums[r][v] = add_pairs_of_products(weights[v], input, sums[r][v]);
        } else {
          sums[r][v] = hn::MulAdd(weights[v], input, sums[r][v]);
        }
      }
    }
  }
}

template <Precision Form, int Rows, int Vectors>
HWY_INLINE void float_tile(const Tile& tile, Index lane) {
  Floats sums[Rows][Vectors];
  for (int r = 0; r < Rows; ++r) {
    const float* earlier = tile.sums + r * tile.sum_stride + lane;
    for (int v = 0; v < Vectors; ++v)
      sums[r][v] = tile.accumulate ? hn::LoadU(kF32, earlier + v * kLanes) : hn::Zero(kF32);
  }
  const Index steps = Form == Precision::kF32 ? tile.depth : tile.depth / 2;
  const std::byte* strip = tile.strip + lane * 4;
  for (Index step = 0; step < steps; ++step, strip += kStripStepBytes) {
    prefetch_ahead<Vectors>(strip);
    multiply_step<Form>(tile, reinterpret_cast<const float*>(strip), step, sums);
  }
  for (int r = 0; r < Rows; ++r) {
    for (int v = 0; v < Vectors; ++v) hn::StoreU(sums[r][v], kF32, tile.sums + r * tile.sum_stride + lane + v * kLanes);
  }
}

inline constexpr hn::ScalableTag<std::uint8_t> kU8;
inline constexpr hn::ScalableTag<std::int8_t> kI8;
using Codes = hn::Vec<decltype(kU8)>;
using InputCodes = hn::Vec<decltype(kI8)>;

// VNNI multiplies unsigned by signed bytes directly. Older x86 can do so only in pairs that saturate at 16 bits, which
// four-bit codes never reach. Everywhere else the codes are made signed first.
#ifdef GLOAM_DOT_PRODUCTS
inline constexpr bool kHasVnni = HWY_ARCH_X86;
inline constexpr bool kHandsOnToDotProducts = false;
#else
inline constexpr bool kHasVnni = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL;
inline constexpr bool kHandsOnToDotProducts =
    (HWY_ARCH_X86_64 && (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3)) ||
    (HWY_ARCH_ARM_A64 && (HWY_TARGET == HWY_NEON || HWY_TARGET == HWY_NEON_WITHOUT_AES));
#endif
HWY_INLINE const dot_products::Kernels* with_dot_products() {
  return kHandsOnToDotProducts ? dot_products::in_use(kLanes) : nullptr;
}

template <Precision Form>
inline constexpr bool kUnsignedCodes = kHasVnni || (HWY_ARCH_X86 && Form == Precision::kInt4);

// Spread inputs are near to normal, so a scale that is a third coarser keeps the sum of each pair of them within 128
// too. Then even eight-bit codes cannot saturate, and need no signs.
inline constexpr bool kBoundsSpreadPairs = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3_DL;

// sum += the four products of each lane. `Bounded` is for inputs whose pairs are so.
template <Precision Form, bool Bounded = false>
HWY_INLINE Ints multiply_codes(Codes codes, InputCodes inputs, Ints sum) {
  constexpr hn::ScalableTag<std::int16_t> kI16;
  const auto centred = hn::BitCast(kI8, hn::Sub(codes, hn::Set(kU8, Form == Precision::kInt4 ? 8 : 128)));
  if constexpr (kHasVnni) {
#if defined(GLOAM_DOT_PRODUCTS) && HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(codes.raw), "x"(inputs.raw));
    return sum;
#elif defined(GLOAM_DOT_PRODUCTS) && HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(codes.raw), "v"(inputs.raw));
    return sum;
#else
    return hn::SumOfMulQuadAccumulate(kI32, codes, inputs, sum);
#endif
  } else if constexpr (!HWY_ARCH_X86) {
#if defined(GLOAM_DOT_PRODUCTS) && HWY_ARCH_ARM_A64
    asm(".arch_extension dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(centred.raw), "w"(inputs.raw));
    return sum;
#else
    return hn::SumOfMulQuadAccumulate(kI32, centred, inputs, sum);
#endif
  } else {
    if constexpr (!Bounded) {  // |w| · ±x stays within 2 · 128 · 127.
      codes = hn::BitCast(kU8, hn::Abs(centred));
      inputs = hn::IfNegativeThenNegOrUndefIfZero(centred, inputs);
    }
    return hn::Add(sum,
                   hn::WidenMulPairwiseAdd(kI32, hn::SatWidenMulPairwiseAdd(kI16, codes, inputs), hn::Set(kI16, 1)));
  }
}

// Arm's i8mm multiplies eight inputs of two rows by those of two outputs. sums += so many `octets` of the rows' inputs
// times codes_of(octet, v), a pair of vectors whose codes count from `middle`. False if it cannot be used.
template <int Rows, int Vectors, class CodesOf>
HWY_INLINE bool add_by_i8mm([[maybe_unused]] const std::byte* inputs, [[maybe_unused]] Index stride,
                            [[maybe_unused]] Index octets, [[maybe_unused]] int middle,
                            [[maybe_unused]] const CodesOf& codes_of, [[maybe_unused]] Ints (&sums)[Rows][Vectors]) {
#if HWY_ARCH_ARM_A64 && (HWY_TARGET & HWY_ALL_NEON)
  if constexpr (Rows % 2 == 0) {
    static_assert(kLanes == 4);
    if (!dot_products::uses_i8mm) return false;
    // Each holds two outputs of one row, and then of the next.
    int32x4_t squares[Rows / 2][Vectors][2] = {};
    for (Index octet = 0; octet < octets; ++octet, inputs += 8) {
      for (int v = 0; v < Vectors; ++v) {
        const auto [first, second] = codes_of(octet, v);
        const uint32x4_t pairs[2] = {vzip1q_u32(first.raw, second.raw), vzip2q_u32(first.raw, second.raw)};
        for (int r = 0; r < Rows; r += 2) {
          const auto* row = reinterpret_cast<const std::int8_t*>(inputs + r * stride);
          const int8x16_t rows = vcombine_s8(vld1_s8(row), vld1_s8(row + stride));
          for (int half = 0; half < 2; ++half) {
            asm(".arch_extension i8mm\nsmmla %0.4s, %1.16b, %2.16b"
                : "+w"(squares[r / 2][v][half])
                : "w"(rows), "w"(vsubq_u8(vreinterpretq_u8_u32(pairs[half]), vdupq_n_u8(middle))));
          }
        }
      }
    }
    for (int r = 0; r < Rows; r += 2) {
      for (int v = 0; v < Vectors; ++v) {
        const Ints left(squares[r / 2][v][0]);
        const Ints right(squares[r / 2][v][1]);
        sums[r][v] = hn::Add(sums[r][v], hn::ConcatLowerLower(kI32, right, left));
        sums[r + 1][v] = hn::Add(sums[r + 1][v], hn::ConcatUpperUpper(kI32, right, left));
      }
    }
    return true;
  }
#endif
  return false;
}

// Four codes for each lane: a step's only four, or one of its two.
template <Precision Form, int Vectors>
HWY_INLINE void load_codes(const std::byte* step, Index quad, Codes (&codes)[Vectors]) {
  for (int v = 0; v < Vectors; ++v) {
    codes[v] = hn::LoadU(kU8, reinterpret_cast<const std::uint8_t*>(step) + v * kVectorBytes);
    if (Form == Precision::kInt4)
      codes[v] = quad == 0 ? hn::And(codes[v], hn::Set(kU8, 15)) : hn::ShiftRight<4>(codes[v]);
  }
}

// The exact integer sums of one group.
template <Precision Form, bool Bounded = false, int Rows, int Vectors>
HWY_INLINE void sum_group(const Tile& tile, const std::byte* codes, Index first, Ints (&sums)[Rows][Vectors]) {
  constexpr Index kQuads = Form == Precision::kInt4 ? 2 : 1;  // In each step.
  const auto codes_of = [&](Index octet, int v) {
    Codes quads[2][1];
    for (Index quad = 0; quad < 2; ++quad)
      load_codes<Form>(codes + (2 * octet + quad) / kQuads * kStripStepBytes + v * kVectorBytes, quad, quads[quad]);
    return std::pair(hn::BitCast(kU32, quads[0][0]), hn::BitCast(kU32, quads[1][0]));
  };
  if (add_by_i8mm(tile.inputs + first, tile.input_stride, tile.grouping.group / 8, tile.grouping.middle(), codes_of,
                  sums))
    return;
  for (Index start = first; start < first + tile.grouping.group; start += 16, codes += 4 / kQuads * kStripStepBytes) {
#pragma GCC unroll 4
    for (Index quad = 0; quad < 4; ++quad) {
      const std::byte* step = codes + quad / kQuads * kStripStepBytes;
      if (quad % kQuads == 0) prefetch_ahead<Vectors>(step);
      Codes weights[Vectors];
      load_codes<Form>(step, quad % kQuads, weights);
      for (int r = 0; r < Rows; ++r) {
        const InputCodes inputs = broadcast_word(kI8, tile.inputs + r * tile.input_stride + start + 4 * quad);
        for (int v = 0; v < Vectors; ++v) {
          sums[r][v] = multiply_codes<Form, Bounded>(weights[v], inputs, sums[r][v]);
          keep_in_register(sums[r][v]);
        }
      }
    }
  }
}

// The same for int4 without VNNI. Pairs of products are at most 2 · 15 · 127, so eight of them add up in 16 bits, and
// the second multiplication, which widens, is needed only once for 32 codes.
template <Index Run, int Rows, int Vectors>
HWY_INLINE void sum_nibble_group(const Tile& tile, const std::byte* codes, Index first, Ints (&sums)[Rows][Vectors]) {
  constexpr hn::ScalableTag<std::int16_t> kI16;
  for (Index start = first; start < first + tile.grouping.group; start += Run) {
    hn::Vec<decltype(kI16)> narrow[Rows][Vectors];
    for (int r = 0; r < Rows; ++r) {
      for (int v = 0; v < Vectors; ++v) narrow[r][v] = hn::Zero(kI16);
    }
#pragma GCC unroll 4
    for (Index k = 0; k < Run; k += 8, codes += kStripStepBytes) {
      prefetch_ahead<Vectors>(codes);
      for (Index quad = 0; quad < 2; ++quad) {
        Codes weights[Vectors];
        load_codes<Precision::kInt4>(codes, quad, weights);
        for (int r = 0; r < Rows; ++r) {
          const InputCodes inputs = broadcast_word(kI8, tile.inputs + r * tile.input_stride + start + k + 4 * quad);
          for (int v = 0; v < Vectors; ++v) {
            narrow[r][v] = hn::Add(narrow[r][v], hn::SatWidenMulPairwiseAdd(kI16, weights[v], inputs));
            keep_in_register(narrow[r][v]);
          }
        }
      }
    }
    for (int r = 0; r < Rows; ++r) {
      for (int v = 0; v < Vectors; ++v)
        sums[r][v] = hn::Add(sums[r][v], hn::WidenMulPairwiseAdd(kI32, narrow[r][v], hn::Set(kI16, 1)));
    }
  }
}

template <Precision Form, int Rows, int Vectors>
HWY_INLINE void integer_tile(const Tile tile, Index lane) {
  const bool is_bounded = Form == Precision::kInt8 && kBoundsSpreadPairs && !kHasVnni && tile.suits_bounded_pairs;
  constexpr hn::Rebind<hwy::bfloat16_t, decltype(kF32)> kHalfBf16;
  const StripLayout layout{
      .precision = Form, .inputs = tile.depth, .grouping = tile.grouping, .wide_scales = tile.wide_scales};
  const Index group_bytes = layout.group_bytes();
  Floats totals[Rows][Vectors];
  for (int r = 0; r < Rows; ++r) {
    for (int v = 0; v < Vectors; ++v) totals[r][v] = hn::Zero(kF32);
  }
  const std::byte* strip = tile.strip;
  Prefetcher upcoming{tile.upcoming, tile.upcoming_per_group};
  const std::byte* input_groups = tile.inputs + tile.depth;
  for (Index k = 0; k < tile.depth;
       k += tile.grouping.group, strip += group_bytes, input_groups += sizeof(InputGroup)) {
    const InputGroup* inputs[Rows];
    Ints sums[Rows][Vectors];
    for (int r = 0; r < Rows; ++r) {
      inputs[r] = reinterpret_cast<const InputGroup*>(input_groups + r * tile.input_stride);
      for (int v = 0; v < Vectors; ++v)
        sums[r][v] = hn::Set(kI32, kUnsignedCodes<Form> || is_bounded ? inputs[r]->start : 0);
    }
    __builtin_prefetch(strip + kPrefetchBytes);
    upcoming.fetch_some();
    const std::byte* codes = strip + layout.scale_bytes() + lane * 4;
    if constexpr (kUnsignedCodes<Form> && !kHasVnni) {
      tile.grouping.group == 16 ? sum_nibble_group<16>(tile, codes, k, sums)
                                : sum_nibble_group<32>(tile, codes, k, sums);
    } else if (is_bounded) {
      sum_group<Form, /*Bounded=*/true>(tile, codes, k, sums);
    } else {
      sum_group<Form>(tile, codes, k, sums);
    }

    for (int v = 0; v < Vectors; ++v) {
      const Index column = lane + v * kLanes;
      const auto* floats = reinterpret_cast<const float*>(strip) + column;
      const auto* halves = reinterpret_cast<const hwy::bfloat16_t*>(strip) + column;
      const Floats scales =
          tile.wide_scales ? hn::LoadU(kF32, floats) : hn::PromoteTo(kF32, hn::LoadU(kHalfBf16, halves));
      for (int r = 0; r < Rows; ++r) {
        totals[r][v] =
            hn::MulAdd(hn::ConvertTo(kF32, sums[r][v]), hn::Mul(scales, all(inputs[r]->scale)), totals[r][v]);
      }
      if (!tile.grouping.has_offsets) continue;
      for (int r = 0; r < Rows; ++r)
        totals[r][v] = hn::MulAdd(hn::LoadU(kF32, floats + kStripWidth), all(inputs[r]->sum), totals[r][v]);
    }
  }
  for (int r = 0; r < Rows; ++r) {
    for (int v = 0; v < Vectors; ++v)
      hn::StoreU(totals[r][v], kF32, tile.sums + r * tile.sum_stride + lane + v * kLanes);
  }
}

// Exactly `Rows` rows, across the whole strip.
template <Precision Form, int Rows>
HWY_NOINLINE void multiply_tile(const Tile& tile) {
  // Few rows mean a stream from memory, which should be read in one pass.
  constexpr int kStripVectors = kStripWidth / kLanes;
  constexpr int kVectors = Rows * kStripVectors <= 2 * kTileRows ? kStripVectors : 2;
  for (Index lane = 0; lane < kStripWidth; lane += kVectors * kLanes) {
    if constexpr (Form >= Precision::kBf16) {
      float_tile<Form, Rows, kVectors>(tile, lane);
    } else {
      integer_tile<Form, Rows, kVectors>(tile, lane);
    }
  }
}

// Calls body<N>(tile) for tiles of `Rows` rows, and then for one of the rows that are left.
template <int Rows, class Body>
HWY_INLINE void for_each_tile(Tile tile, Index rows, const Body& body) {
  for (; rows >= Rows; rows -= Rows) {
    body.template operator()<Rows>(tile);
    tile.inputs += Rows * tile.input_stride;
    tile.sums += Rows * tile.sum_stride;
    tile.upcoming += tile.upcoming_per_tile;
  }
  if constexpr (Rows > 1) {
    if (rows > 0) for_each_tile<Rows - 1>(tile, rows, body);
  }
}

// Any number of rows, across the whole strip.
template <Precision Form>
HWY_INLINE void multiply_strip(const Tile& tile, Index rows) {
  constexpr int kMostRows = Form >= Precision::kBf16 ? kFloatTileRows : kTileRows;
  for_each_tile<kMostRows>(tile, rows, []<int Rows>(const Tile& each) HWY_ATTR { multiply_tile<Form, Rows>(each); });
}

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
