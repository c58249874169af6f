// Reads GGUF's blocks out of a strip, one in each lane of a vector.
#if defined(GLOAM_PACKED_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_PACKED_BLOCK_INL_H
#undef GLOAM_PACKED_BLOCK_INL_H
#else
#define GLOAM_PACKED_BLOCK_INL_H
#endif

#include "backends/cpu/kernels/block_tile-inl.h"
#include "weights/codebooks.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

// One block of each of a vector's worth of rows, from `lane` on.
struct Block {
  const std::byte* bytes;
  Index lane;
  Index words;
  Index spare_bytes;

  HWY_INLINE Words operator[](Index index) const {
    return hn::LoadU(kU32, reinterpret_cast<const std::uint32_t*>(bytes + index * kStripStepBytes) + lane);
  }
  template <class T>
  HWY_INLINE Words spare_as() const {
    const auto* spares = reinterpret_cast<const T*>(bytes + words * kStripStepBytes);
    return hn::PromoteTo(kU32, hn::LoadU(hn::Rebind<T, decltype(kU32)>(), spares + lane));
  }
  HWY_INLINE Words spare() const { return spare_bytes == 1 ? spare_as<std::uint8_t>() : spare_as<std::uint16_t>(); }
};

HWY_INLINE Words word(std::uint32_t value) { return hn::Set(kU32, value); }
HWY_INLINE Words bits(Words words, int shift, std::uint32_t mask) {
  return hn::ShiftRightSame(words, shift) & word(mask);
}
HWY_INLINE Words shifted_left(Words words, int shift) { return hn::ShiftLeftSame(words, shift); }
HWY_INLINE Words signed_byte(Words words, int byte) {
  return hn::BitCast(kU32, hn::ShiftRight<24>(hn::BitCast(kI32, shifted_left(words, 24 - 8 * byte))));
}
HWY_INLINE Floats floats_of(Words words) { return hn::ConvertTo(kF32, hn::BitCast(kI32, words)); }
HWY_INLINE Floats as_floats(Words words) { return hn::BitCast(kF32, words); }
HWY_INLINE Words gather(const std::uint32_t* codebook, Words index) {
  return hn::GatherIndex(kU32, codebook, hn::BitCast(kI32, index));
}
HWY_INLINE Words look_up(const std::array<std::uint8_t, 16>& table, Words indices) {
  return hn::BitCast(kU32, hn::TableLookupBytes(hn::LoadDup128(kU8, table.data()), hn::BitCast(kU8, indices)));
}
HWY_INLINE Words look_up_low_nibbles(const std::array<std::uint8_t, 16>& table, Words bytes) {
  constexpr bool kIgnoresHighNibbles = HWY_ARCH_X86 && HWY_TARGET <= HWY_SSSE3;
  return look_up(table, kIgnoresHighNibbles ? bytes : bytes & word(0x0F0F0F0F));
}

#include "weights/block_formats-inl.h"

// The entries of a codebook that a vector's blocks name, if their type has one.
template <Element E>
struct Entries : GatheredEntries<E> {
  HWY_INLINE explicit Entries(const Block& /*block*/) {}
};

#if HWY_TARGET == HWY_AVX2 && !defined(GLOAM_DOT_PRODUCTS)
// On processors that have only AVX2, a gather costs more than loading a vector for each lane and blending them. That
// takes a codebook with each entry repeated in all lanes, which must still fit the first-level cache.
template <Element E>
  requires(Format<E>::kCodebook.size() <= 512)
struct Entries<E> {
  using Of = Format<E>;
  static constexpr int kEntries = block_type_of(E)->shape.columns / 8 * Of::kEntriesPerOctet;

  HWY_INLINE explicit Entries(const Block& block) : repeated(repeated_codebook()) {
#pragma GCC unroll 64
    for (int n = 0; n < kEntries; ++n) hn::Store(Of::index(block, n) * word(sizeof(Words)), kU32, offsets[n]);
    asm("" : "+m"(offsets));  // Or the compiler would take each out of its vector, which is slower than loading it.
  }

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
#endif

inline constexpr Index kBlockPrefetchBytes = 4096;

// A vector's blocks, unpacked in registers as they are used.
template <std::size_t I>
struct PackedBlock {
  using Of = Format<kBlockTypes[I].element>;
  static constexpr BlockShape kShape = kBlockTypes[I].shape;
  static constexpr Index kBytes = kStripWidth * kBlockTypes[I].bytes;

  HWY_INLINE PackedBlock(const std::byte* bytes, Index lane)
      : block{bytes, lane, kBlockTypes[I].words(), kBlockTypes[I].spare_bytes()}, entries(block) {}

  HWY_INLINE Floats scale(int /*vector*/) const { return Of::scale(block); }
  HWY_INLINE Words steps(int group, int /*vector*/) const { return tile_steps<kShape>(Of::steps(block, group)); }
  HWY_INLINE Floats minimum(int group, int /*vector*/) const { return Of::minimum(block, group); }
  HWY_INLINE Octet codes(int octet, int /*vector*/) const {
    return codes_of<kBlockTypes[I].element>(block, octet, entries);
  }

  // Each group of each vector fetches its share of what follows, so memory is read in order and at an even pace.
  HWY_INLINE void prefetch(int group) const {
    asm volatile("" ::: "memory");  // Loading a word again is cheaper than spilling it for a later group.
    constexpr Index kShare = kBytes * kLanes / kStripWidth;
    constexpr Index kLines = (kShare + 63) / 64;
    const std::byte* ahead = block.bytes + std::max(kBytes, kBlockPrefetchBytes) + block.lane / kLanes * kShare;
    for (Index line = group * kLines / kShape.groups(); line < (group + 1) * kLines / kShape.groups(); ++line)
      __builtin_prefetch(ahead + line * 64);
  }

  Block block;
  Entries<kBlockTypes[I].element> entries;
};

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
