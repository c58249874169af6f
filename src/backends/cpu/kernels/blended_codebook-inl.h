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
  static constexpr int kEntries = block_type_of(E)->shape.columns / 8 * Of::kEntriesPerOctet;

  HWY_INLINE explicit Unpacker(const Block& block) : repeated(repeated_codebook()) {
#pragma GCC unroll 64
    for (int n = 0; n < kEntries; ++n) hn::Store(index_of<Of>(block, n) * word(sizeof(Words)), kU32, offsets[n]);
    asm("" : "+m"(offsets));  // Or the compiler would take each out of its vector, which is slower than loading it.
  }

  HWY_INLINE Octet codes(const Block& block, int i) const { return codes_from_entries<Of>(block, i, *this); }
  HWY_INLINE Words entry(const Block& /*block*/, int n) const { return blend<kLanes - 1>(offsets[n]); }

  template <int Lane>
  HWY_INLINE Words blend(const std::uint32_t* at) const {
    const Words& loaded = *reinterpret_cast<const Words*>(repeated + at[Lane]);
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
  HWY_ALIGN std::uint32_t offsets[kEntries][kLanes];
};

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
