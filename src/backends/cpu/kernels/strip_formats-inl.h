// Where a strip keeps the scales, steps and codes of GGUF's blocks, one block in each lane of a vector.
#if defined(GLOAM_STRIP_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_STRIP_FORMATS_INL_H
#undef GLOAM_STRIP_FORMATS_INL_H
#else
#define GLOAM_STRIP_FORMATS_INL_H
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

// Most types lie in a strip as in their file.
template <Element E>
struct StripFormat : Format<E> {};

// In its file, a Q6_K code has its bits in two places, and joining them is slower than memory. In a strip, the steps
// come first, and then three words for each group. Their bytes hold the codes of three quads in their low six bits. The
// top two bits are chosen so that the words, shifted and XORed, give the fourth quad.
template <>
struct StripFormat<Element::kQ6K> : PlainFormat {
  using InFile = Format<Element::kQ6K>;
  static constexpr int kGroups = 16;
  static constexpr int kStepWords = kGroups / 4;
  static constexpr std::uint32_t kSixBits = 0x3F3F3F3F;

  static HWY_INLINE Words fourth_quad(Words first, Words second, Words third) {
    return hn::Xor3(hn::ShiftRight<2>(first), hn::ShiftRight<4>(second), hn::ShiftRight<6>(third)) & word(kSixBits);
  }

  static HWY_INLINE Words steps(const Block& block, int group) { return signed_byte(block[group / 4], group % 4); }

  static HWY_INLINE Octet codes(const Block& block, int i) {
    const Index at = kStepWords + i / 2 * 3;
    if (i % 2 == 0) return {block[at] & word(kSixBits), block[at + 1] & word(kSixBits)};
    return {block[at + 2] & word(kSixBits), fourth_quad(block[at], block[at + 1], block[at + 2])};
  }

  // The strip's words, from those of the file.
  static HWY_INLINE void arrange(const Block& block, Words* words) {
    for (int i = 0; i < kStepWords; ++i) *words++ = block[3 * kGroups + i];
#pragma GCC unroll kGroups
    for (int group = 0; group < kGroups; ++group) {
      Words quads[4];
      for (int q = 0; q < 4; ++q) quads[q] = InFile::quad(block, 4 * group + q);
      const Words lacking = quads[3] ^ fourth_quad(quads[0], quads[1], quads[2]);
      for (int q = 0; q < 3; ++q) *words++ = quads[q] | (shifted_left(lacking, 2 + 2 * q) & word(~kSixBits));
    }
  }
};

// Of a type with a codebook.
template <Element E>
inline constexpr int kEntriesPerBlock = block_type_of(E)->shape.columns / 8 * Format<E>::kEntriesPerOctet;

// Gives the codes of a vector's blocks. Some instruction sets have their own for the types with a codebook.
template <Element E>
struct Unpacker : PlainUnpacker<StripFormat<E>> {
  HWY_INLINE explicit Unpacker(const Block& /*block*/) {}
};

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
