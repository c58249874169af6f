// On processors that have only AVX2, a gather costs more than loading a vector for each lane and blending them. That
// takes a codebook with each entry repeated in all lanes, which must still fit the first-level cache.
#if defined(GLOAM_BLENDED_CODEBOOK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_BLENDED_CODEBOOK_INL_H
#undef GLOAM_BLENDED_CODEBOOK_INL_H
#else
#define GLOAM_BLENDED_CODEBOOK_INL_H
#endif

#include "backends/cpu/kernels/strip_formats-inl.h"

#if HWY_TARGET == HWY_AVX2 && !defined(GLOAM_DOT_PRODUCTS)
HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

template <Element E>
  requires(Format<E>::kCodebook.size() <= 512)
struct Unpacker<E> {
  using Of = Format<E>;
  // Entries this far apart lie in the two halves of a word, so one shift and one mask make the offsets of both.
  static constexpr int kApart = 16 / Of::low_bits(1).shift;

  HWY_INLINE explicit Unpacker(const Block& block) : repeated(repeated_codebook()) {
#pragma GCC unroll 32
    for (int pair = 0; pair < kEntriesPerBlock<E> / 2; ++pair) {
      const int n = pair / kApart * 2 * kApart + pair % kApart;
      hn::Store(
          index_of<Of>(block, n) * word(sizeof(Words)) | index_of<Of>(block, n + kApart) * word(sizeof(Words) << 16),
          kU32, reinterpret_cast<std::uint32_t*>(offsets[pair]));
    }
  }

  HWY_INLINE Octet codes(const Block& block, int i) const { return codes_from_entries<Of>(block, i, *this); }
  HWY_INLINE Words entry(const Block& /*block*/, int n) const {
    return blend<kLanes - 1>(offsets[n / (2 * kApart) * kApart + n % kApart] + n / kApart % 2);
  }

  // Volatile, or the compiler would take each offset out of its vector, which is slower than loading it.
  template <int Lane>
  HWY_INLINE Words blend(const volatile std::uint16_t* at) const {
    const Words& loaded = *reinterpret_cast<const Words*>(repeated + at[Index{2} * Lane]);
    if constexpr (Lane == 0) {
      return loaded;
    } else {
      Words lanes = blend<Lane - 1>(at);
      asm("vpblendd %2, %1, %0, %0" : "+x"(lanes.raw) : "m"(loaded), "i"(1 << Lane));
      return lanes;
    }
  }

  static HWY_NOINLINE const std::byte* repeated_codebook() {
    static const auto vectors = []() HWY_ATTR {
      std::array<Words, Of::kCodebook.size()> each;
      for (std::size_t i = 0; i < each.size(); ++i) each[i] = word(Of::kCodebook[i]);
      return each;
    }();
    return reinterpret_cast<const std::byte*>(vectors.data());
  }

  const std::byte* repeated;
  HWY_ALIGN std::uint16_t offsets[kEntriesPerBlock<E> / 2][2 * kLanes];
};

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
