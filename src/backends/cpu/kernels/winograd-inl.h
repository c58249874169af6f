// Winograd's inner product (1968), which makes two products with one multiplication and two additions:
//
//   x·w + y·v = (x + v)(y + w) − x·y − v·w
//
// The second term belongs to the inputs alone and the third to the weights, so many rows and outputs share them. The
// sums are the same integers as from plain products. But an input plus a code must fit in a byte, which takes codes of
// four bits, and inputs that leave them room.
#if defined(GLOAM_WINOGRAD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_WINOGRAD_INL_H
#undef GLOAM_WINOGRAD_INL_H
#else
#define GLOAM_WINOGRAD_INL_H
#endif

#include "backends/cpu/kernels/tile-inl.h"
#include "backends/cpu/kernels/tuning.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE::winograd {

inline constexpr int kLargestInput = 120;
inline constexpr int kFewestRows = 16;  // That repay the weights' term.

constexpr bool suits(BlockShape shape) { return kHasVnni && HWY_TARGET <= HWY_AVX3_DL && suits_winograd(shape); }
HWY_INLINE bool is_used(BlockShape shape) { return suits(shape) && tuning.has_spare_adders; }

// VNNI wants one factor unsigned and the other signed, so v is raised and w lowered by these.
inline constexpr int kRaised = kLargestInput;
inline constexpr int kLowered = 8;

// Moves w and v into those ranges, and adds their term to `term`.
HWY_INLINE void prepare_codes(Words& w, Words& v, Ints& term) {
  const Codes lowered = hn::Sub(hn::BitCast(kU8, w), hn::Set(kU8, kLowered));
  const Codes raised = hn::Add(hn::BitCast(kU8, v), hn::Set(kU8, kRaised));
  term = multiply_codes<Precision::kInt8>(raised, hn::BitCast(kI8, lowered), term);
  w = hn::BitCast(kU32, lowered);
  v = hn::BitCast(kU32, raised);
}

// Of `Count` inputs, in each eight of which the first four are x and the others y. It includes what moving the codes
// adds.
template <int Count>
HWY_INLINE int inputs_term(const std::int8_t* inputs) {
  constexpr hn::CappedTag<std::uint8_t, Count> kBytes;
  constexpr hn::RebindToSigned<decltype(kBytes)> kSigned;
  constexpr hn::Repartition<std::int32_t, decltype(kBytes)> kQuads;
  const auto x = hn::LoadU(kSigned, inputs);
  const auto y = hn::BitCast(kSigned, hn::Reverse2(kQuads, hn::BitCast(kQuads, x)));
  const auto products = hn::SumOfMulQuadAccumulate(kQuads, hn::Add(hn::BitCast(kBytes, x), hn::Set(kBytes, kRaised)),
                                                   hn::Sub(y, hn::Set(kSigned, kLowered)), hn::Zero(kQuads));
  return hn::ReduceSum(kQuads, hn::OddEven(hn::Zero(kQuads), products)) + Count / 2 * kRaised * kLowered;
}

HWY_INLINE Ints add_products(Words w, Words v, InputCodes x, InputCodes y, Ints sum) {
  return multiply_codes<Precision::kInt8>(hn::Add(hn::BitCast(kU8, x), hn::BitCast(kU8, v)),
                                          hn::Add(y, hn::BitCast(kI8, w)), sum);
}

}  // namespace gloam::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif
