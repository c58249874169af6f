// Helpers for the kernels. Like every -inl.h file, it is compiled once for each instruction set.
#if defined(GLOAM_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_VECTOR_INL_H
#undef GLOAM_VECTOR_INL_H
#else
#define GLOAM_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <bit>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/element.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<std::int32_t> kI32;
inline constexpr hn::ScalableTag<std::uint32_t> kU32;
inline constexpr hn::ScalableTag<hwy::bfloat16_t> kBf16;
inline constexpr Index kLanes = hn::MaxLanes(kF32);

using Floats = hn::Vec<decltype(kF32)>;
using Ints = hn::Vec<decltype(kI32)>;
using Words = hn::Vec<decltype(kU32)>;

// Loads at most `left` floats; the other lanes are zero. A tail thus takes the same arithmetic as the rest.
HWY_INLINE Floats load(const float* source, Index left) {
  if (HWY_LIKELY(left >= kLanes)) return hn::LoadU(kF32, source);
  return left > 0 ? hn::LoadN(kF32, source, left) : hn::Zero(kF32);
}

HWY_INLINE void store(Floats values, float* target, Index left) {
  if (HWY_LIKELY(left >= kLanes)) return hn::StoreU(values, kF32, target);
  hn::StoreN(values, kF32, target, left);
}

// The nearest cache that is to keep what is fetched.
enum class Cache : std::uint8_t { kNone = 0, kSecond = 2, kFirst = 3 };

template <Cache Into>
HWY_INLINE void prefetch_lines(const std::byte* first, Index bytes) {
  for (Index at = 0; at < bytes; at += 64) __builtin_prefetch(first + at, 0, static_cast<int>(Into));
}

// One head's channels of a row are too few for the processor to see the next row coming.
HWY_INLINE void prefetch_row(const float* row, Index count) {
  prefetch_lines<Cache::kFirst>(reinterpret_cast<const std::byte*>(row), count * 4);
}

// Fetches some memory a few lines at a time, in the pauses of other work. More at once would stall that work.
struct Prefetcher {
  const std::byte* next = nullptr;
  Index bytes_at_once = 0;

  HWY_INLINE void fetch_some() {
    prefetch_lines<Cache::kSecond>(next, bytes_at_once);
    next += bytes_at_once;
  }
};

HWY_INLINE Floats all(float value) { return hn::Set(kF32, value); }

// Keeps the compiler from reordering a chain of sums, which would make all of its terms at once and spill them.
template <class Vector>
HWY_INLINE void keep_in_register([[maybe_unused]] Vector& vector) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE2
  asm("" : "+v"(vector.raw));
#endif
}

// Four bytes, repeated in every lane.
template <class Tag>
HWY_INLINE hn::Vec<Tag> broadcast_word(Tag tag, const std::byte* source) {
#if HWY_TARGET == HWY_AVX2
  // On AMD's cores this is only a load, whereas the compiler's choice, vpbroadcastd, also takes an arithmetic pipe.
  Floats words;
  asm("vbroadcastss %1, %0" : "=x"(words.raw) : "m"(*reinterpret_cast<const std::byte(*)[4]>(source)));
  return hn::BitCast(tag, words);
#else
  std::int32_t word = 0;
  hwy::CopyBytes<4>(source, &word);
  return hn::BitCast(tag, hn::Set(kI32, word));
#endif
}

// Sixteen bytes from every fourth row, from `first` on.
template <class Tag, class RowOf>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const RowOf& row_of, Index first) {
  if constexpr (hn::MaxLanes(tag) == 4) {
    return hn::BitCast(
        tag, hn::LoadU(hn::Repartition<std::uint8_t, Tag>(), reinterpret_cast<const std::uint8_t*>(row_of(first))));
  } else {
    constexpr hn::Half<Tag> kHalf;
    return hn::Combine(tag, load_blocks(kHalf, row_of, first + hn::MaxLanes(kHalf)), load_blocks(kHalf, row_of, first));
  }
}

// Within each sixteen bytes, the first halves of two vectors taking turns in units of T, and the second halves.
template <class T, class Vector>
HWY_INLINE std::pair<Vector, Vector> interleaved(Vector a, Vector b) {
  constexpr hn::DFromV<Vector> kOwn;
  constexpr hn::Repartition<T, decltype(kOwn)> kUnits;
  return {hn::BitCast(kOwn, hn::InterleaveLower(kUnits, hn::BitCast(kUnits, a), hn::BitCast(kUnits, b))),
          hn::BitCast(kOwn, hn::InterleaveUpper(kUnits, hn::BitCast(kUnits, a), hn::BitCast(kUnits, b)))};
}

// Lane r of words[i] is the i-th of the four words at row_of(r).
template <class RowOf>
HWY_INLINE void load_transposed(const RowOf& row_of, Words* words) {
  const Words rows[4] = {load_blocks(kU32, row_of, 0), load_blocks(kU32, row_of, 1), load_blocks(kU32, row_of, 2),
                         load_blocks(kU32, row_of, 3)};
  const auto [low01, high01] = interleaved<std::uint32_t>(rows[0], rows[1]);
  const auto [low23, high23] = interleaved<std::uint32_t>(rows[2], rows[3]);
  std::tie(words[0], words[1]) = interleaved<std::uint64_t>(low01, low23);
  std::tie(words[2], words[3]) = interleaved<std::uint64_t>(high01, high23);
}

// The F16 in the low half of each lane.
HWY_INLINE Floats half_of(Words words) {
  const auto halves = hn::TruncateTo(hn::Rebind<std::uint16_t, decltype(kU32)>(), words);
  return hn::PromoteTo(kF32, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(kU32)>(), halves));
}

// Each lane rounded to the nearest bf16, which is left in its upper half.
HWY_INLINE Words rounded_to_bf16(Floats values) {
  const auto bits = hn::BitCast(kU32, values);
  const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kU32, 1));
  return hn::And(hn::Add(hn::Add(bits, odd), hn::Set(kU32, 0x7FFF)), hn::Set(kU32, 0xFFFF0000));
}

// As integers, so that a NaN wins and reaches the result through the scale.
HWY_INLINE Ints larger_magnitudes(Ints largest, Floats values) {
  return hn::Max(largest, hn::BitCast(kI32, hn::Abs(values)));
}

// The nearest whole numbers to values below 2^22. NearestInt() also has to saturate.
HWY_INLINE Ints nearest_small(Floats values) {
  const Floats shifter = all(0x1.8p23F);
  return hn::Sub(hn::BitCast(kI32, hn::Add(values, shifter)), hn::BitCast(kI32, shifter));
}

// Of whole vectors of floats, and if asked, of the sums of their pairs too.
HWY_INLINE float largest_magnitude(const float* values, Index count, bool of_pairs_too = false) {
  Ints largest = hn::Zero(kI32);
  for (Index i = 0; i < count; i += kLanes) {
    const Floats each = hn::LoadU(kF32, values + i);
    largest = larger_magnitudes(largest, each);
    if (of_pairs_too) largest = larger_magnitudes(largest, hn::Add(each, hn::Reverse2(kF32, each)));
  }
  return std::bit_cast<float>(hn::ReduceMax(kI32, largest));
}

// Writes whole vectors of floats as bytes, which count steps of `scale` from `middle`. Returns the sum of those steps.
HWY_INLINE int store_codes(const float* values, Index count, float scale, int middle, void* codes) {
  constexpr hn::Rebind<std::uint8_t, decltype(kU32)> kQuarterU8;
  const Floats inverse = all(std::isnormal(scale) ? 1 / scale : 0);
  Ints sums = hn::Zero(kI32);
  for (Index i = 0; i < count; i += kLanes) {
    const Ints steps = nearest_small(hn::Mul(hn::LoadU(kF32, values + i), inverse));
    sums = hn::Add(sums, steps);
    hn::StoreU(hn::TruncateTo(kQuarterU8, hn::BitCast(kU32, hn::Add(steps, hn::Set(kI32, middle)))), kQuarterU8,
               static_cast<std::uint8_t*>(codes) + i);
  }
  return hn::ReduceSum(kI32, sums);
}

// 2^x for x up to a few dozen: exactly 1 at 0, and exactly 0 from -127 down. The relative error is about 2e-7, or 1e-4
// if rough.
template <bool Rough = false>
HWY_INLINE Floats exp2_of(Floats x) {
  x = hn::Max(all(-127), x);
  // Adding this rounds x to a whole number, and leaves its biased exponent in the low bits.
  const Floats shifter = all(0x1.8p23F + 127);
  const Floats shifted = hn::Add(x, shifter);
  const Floats fraction = hn::Sub(x, hn::Sub(shifted, shifter));
  Floats series;
  if constexpr (Rough) {
    series = hn::MulAdd(hn::MulAdd(all(0.05500893F), fraction, all(0.24221097F)), fraction, all(0.69328293F));
  } else {
    series = hn::MulAdd(all(1.5403530e-4F), fraction, all(1.3333558e-3F));
    series = hn::MulAdd(series, fraction, all(9.6181291e-3F));
    series = hn::MulAdd(series, fraction, all(5.5504109e-2F));
    series = hn::MulAdd(series, fraction, all(0.24022651F));
    series = hn::MulAdd(series, fraction, all(0.69314718F));
  }
  const Floats power = hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kU32, shifted)));
  return hn::Mul(hn::MulAdd(series, fraction, all(1)), power);
}

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
