// The innermost loops for GGUF's blocks: a few input rows times one block of each of a few vectors of outputs.
//
// Inputs have one scale for each block, so a block's sum is an exact integer, however its codes are come by.
#if defined(GLOAM_BLOCK_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_BLOCK_TILE_INL_H
#undef GLOAM_BLOCK_TILE_INL_H
#else
#define GLOAM_BLOCK_TILE_INL_H
#endif

#include "backends/cpu/kernels/winograd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

inline constexpr hn::ScalableTag<std::int16_t> kShorts;
using Shorts = hn::Vec<decltype(kShorts)>;

// Without VNNI, x86 sums products in 16 bits for as long as they fit, and only then widens them by the group's steps.
// That takes codes whose pairs of products cannot saturate.
constexpr bool sums_narrow(BlockShape shape) { return HWY_ARCH_X86 && !kHasVnni && shape.middle + shape.reach <= 128; }

// Codes are either multiplied as they are, by a sum that starts at -middle * sum(inputs), or else centred first.
constexpr bool needs_start(BlockShape shape) { return shape.middle != 0 && (kHasVnni || sums_narrow(shape)); }

// The columns that are summed from one start. A sum in 16 bits may wrap on its way, as long as it ends within them.
constexpr int run_of(BlockShape shape) {
  int run = shape.group;
  while (sums_narrow(shape) && run / 2 * shape.reach * 127 > 32767) run /= 2;
  return run;
}

// A prepared row, from some block on.
struct BlockInputs {
  const std::byte* codes;
  const std::byte* scales;           // A float for each block.
  const std::byte* starts;           // A word for each run.
  const std::byte* sums;             // For each group, the float that its minimum multiplies.
  const std::byte* winograd_starts;  // For each group, its start less the inputs' term.

  static HWY_INLINE BlockInputs at(BlockShape shape, const std::byte* row, Index depth, Index column) {
    const std::byte* starts = row + depth + depth / shape.columns * 4;
    const std::byte* sums = starts + (needs_start(shape) ? depth / run_of(shape) * 4 : 0) + column / shape.group * 4;
    return {row + column, row + depth + column / shape.columns * 4, starts + column / run_of(shape) * 4, sums,
            sums + (shape.has_minimums ? depth / shape.group * 4 : 0)};
  }
};

// A group's steps, in the form that add_group() multiplies by.
template <BlockShape Shape>
HWY_INLINE Words tile_steps(Words steps) {
  if (!sums_narrow(Shape)) return steps;
  alignas(16) static constexpr std::uint8_t kLowHalves[16] = {0, 1, 0, 1, 4, 5, 4, 5, 8, 9, 8, 9, 12, 13, 12, 13};
  return hn::BitCast(kU32, hn::TableLookupBytes(hn::BitCast(kU8, steps), hn::LoadDup128(kU8, kLowHalves)));
}

template <BlockShape Shape>
HWY_INLINE Ints add_products(Words codes, InputCodes inputs, Ints sum) {
  if constexpr (sums_narrow(Shape)) {
    const Shorts pairs = hn::SatWidenMulPairwiseAdd(kShorts, hn::BitCast(kU8, codes), inputs);
    sum = hn::BitCast(kI32, hn::Add(hn::BitCast(kShorts, sum), pairs));
  } else if constexpr (kHasVnni) {
    sum = multiply_codes<Precision::kInt8>(hn::BitCast(kU8, codes), inputs, sum);
  } else {
    sum = multiply_codes<Precision::kInt8>(hn::Add(hn::BitCast(kU8, codes), hn::Set(kU8, 128 - Shape.middle)), inputs,
                                           sum);
  }
  keep_in_register(sum);
  return sum;
}

// Weights whose codes are prepared for Winograd's inner product. They give the start of their block's sums too.
template <class Weights>
concept ForWinograd = Weights::kIsForWinograd;

// partial += eight inputs of each row times the codes of an octet.
template <BlockShape Shape, int Rows, int Vectors, class Weights>
HWY_INLINE void add_octet(const Weights& weights, int octet, const std::byte* inputs, Index stride,
                          Ints (&partial)[Rows][Vectors]) {
  Words codes[2][Vectors];
  for (int v = 0; v < Vectors; ++v) {
    const auto [first, second] = weights.codes(octet, v);
    codes[0][v] = first;
    codes[1][v] = second;
  }
  const auto quad_of = [&](int r, int half) { return broadcast_word(kI8, inputs + r * stride + octet * 8 + half * 4); };
  if constexpr (ForWinograd<Weights>) {
    for (int r = 0; r < Rows; ++r) {
      const InputCodes quads[2] = {quad_of(r, 0), quad_of(r, 1)};
      for (int v = 0; v < Vectors; ++v)
        partial[r][v] = winograd::add_products(codes[0][v], codes[1][v], quads[0], quads[1], partial[r][v]);
    }
  } else {
    for (int half = 0; half < 2; ++half) {
      for (int r = 0; r < Rows; ++r) {
        const InputCodes quad = quad_of(r, half);
        for (int v = 0; v < Vectors; ++v) partial[r][v] = add_products<Shape>(codes[half][v], quad, partial[r][v]);
      }
    }
  }
}

// `weights` gives scale(v), steps(group, v), minimum(group, v) and codes(octet, v), for each vector v.
template <BlockShape Shape, int Rows, int Vectors, class Weights>
HWY_INLINE void add_group(const Weights& weights, int group, const BlockInputs& inputs, Index stride,
                          Ints (&sums)[Rows][Vectors]) {
  constexpr int kRun = run_of(Shape);
#pragma GCC unroll 4
  for (int run = group * (Shape.group / kRun); run < (group + 1) * (Shape.group / kRun); ++run) {
    const std::byte* starts = (ForWinograd<Weights> ? inputs.winograd_starts : inputs.starts) + Index{run} * 4;
    Ints partial[Rows][Vectors];
    for (int r = 0; r < Rows; ++r) {
      for (int v = 0; v < Vectors; ++v)
        partial[r][v] =
            needs_start(Shape) || ForWinograd<Weights> ? broadcast_word(kI32, starts + r * stride) : hn::Zero(kI32);
    }
    const auto codes_of = [&](Index part, int v) {
      return weights.codes(run * (kRun / 8) + static_cast<int>(part), v);
    };
    const bool is_added =
        add_by_i8mm(inputs.codes + Index{run} * kRun, stride, kRun / 8, Shape.middle, codes_of, partial);
#pragma GCC unroll 4
    for (int part = 0; part < (is_added ? 0 : kRun / 8); ++part)
      add_octet<Shape>(weights, run * (kRun / 8) + part, inputs.codes, stride, partial);
    for (int v = 0; v < Vectors; ++v) {
      const Ints steps =
          hn::BitCast(kI32, Shape.groups() > 1 ? weights.steps(group, v) : tile_steps<Shape>(hn::Set(kU32, 1)));
      for (int r = 0; r < Rows; ++r) {
        sums[r][v] =
            hn::Add(sums[r][v], sums_narrow(Shape) ? hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kShorts, partial[r][v]),
                                                                             hn::BitCast(kShorts, steps))
                                                   : hn::Mul(partial[r][v], steps));
        if (Rows * Vectors <= 2) keep_in_register(sums[r][v]);
      }
    }
  }
}

// With several vectors, more columns than this to a turn of the loop would outgrow the cache of decoded instructions.
inline constexpr int kShortLoopColumns = 32;

// totals += the rows of `inputs`, which are `stride` bytes apart, times one block. The groups of so many columns are
// unrolled, which makes the shifts that unpack them constants.
template <BlockShape Shape, int UnrolledColumns, int Rows, int Vectors, class Weights>
HWY_INLINE void add_block(const Weights& weights, const BlockInputs& inputs, Index stride,
                          Floats (&totals)[Rows][Vectors]) {
  Ints sums[Rows][Vectors];
  for (int r = 0; r < Rows; ++r) {
    for (int v = 0; v < Vectors; ++v) {
      sums[r][v] = hn::Zero(kI32);
      if constexpr (ForWinograd<Weights>) sums[r][v] = weights.start(v);
    }
  }
  constexpr int kUnrolled = UnrolledColumns / Shape.group;
#pragma GCC unroll 1
  for (int turn = 0; turn < Shape.groups() / kUnrolled; ++turn) {
#pragma GCC unroll kUnrolled
    for (int part = 0; part < kUnrolled; ++part) {
      weights.prefetch(turn * kUnrolled + part);
      add_group<Shape>(weights, turn * kUnrolled + part, inputs, stride, sums);
    }
  }
  for (int v = 0; v < Vectors; ++v) {
    const Floats scale = weights.scale(v);
    for (int r = 0; r < Rows; ++r) {
      totals[r][v] = hn::MulAdd(hn::ConvertTo(kF32, sums[r][v]),
                                hn::Mul(scale, broadcast_word(kF32, inputs.scales + r * stride)), totals[r][v]);
    }
  }
  if constexpr (Shape.has_minimums) {
#pragma GCC unroll 16
    for (int group = 0; group < Shape.groups(); ++group) {
      for (int r = 0; r < Rows; ++r) {
        const Floats sum = broadcast_word(kF32, inputs.sums + r * stride + group * 4);
        for (int v = 0; v < Vectors; ++v) totals[r][v] = hn::NegMulAdd(weights.minimum(group, v), sum, totals[r][v]);
      }
    }
  }
}

// Calls add(totals) with the sums of some rows in registers, or with zeros if they start afresh.
template <int Rows, int Vectors, class Add>
HWY_INLINE void update_sums(float* sums, Index stride, bool afresh, const Add& add) {
  Floats totals[Rows][Vectors];
  for (int r = 0; r < Rows; ++r) {
    for (int v = 0; v < Vectors; ++v)
      totals[r][v] = afresh ? hn::Zero(kF32) : hn::LoadU(kF32, sums + r * stride + v * kLanes);
  }
  add(totals);
  for (int r = 0; r < Rows; ++r) {
    for (int v = 0; v < Vectors; ++v) hn::StoreU(totals[r][v], kF32, sums + r * stride + v * kLanes);
  }
}

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
