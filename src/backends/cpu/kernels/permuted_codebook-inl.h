// Reads a codebook with AVX-512's permutations of bytes, which find 64 entries at once where a gather finds 16.
//
// The four bytes of a lane stand for four entries of its block. An entry's levels take two bytes, its halves, and each
// half has a table of its own.
#if defined(GLOAM_PERMUTED_CODEBOOK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_PERMUTED_CODEBOOK_INL_H
#undef GLOAM_PERMUTED_CODEBOOK_INL_H
#else
#define GLOAM_PERMUTED_CODEBOOK_INL_H
#endif

#include "backends/cpu/kernels/strip_formats-inl.h"
#include "backends/cpu/kernels/tuning.h"

#if HWY_TARGET == HWY_AVX3_DL
HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

// Byte k of each lane becomes the eight bits of that lane from shifts[k] on. Those beyond the lane mean nothing.
HWY_INLINE Words bytes_at(Words lanes, std::array<int, 4> shifts) {
  constexpr hn::ScalableTag<std::uint64_t> kPairs;
  std::uint64_t in_pair = 0;
  for (int byte = 0; byte < 8; ++byte) in_pair |= (64ULL + byte / 4 * 32 + shifts[byte % 4]) % 64 << 8 * byte;
  return hn::BitCast(kU32,
                     hn::MultiRotateRight(hn::BitCast(kPairs, lanes), hn::BitCast(kU8, hn::Set(kPairs, in_pair))));
}

// Fields n to n + 3, one in the low bits of each byte. The first two share a word, and so do the others.
HWY_INLINE Words four_fields(const Block& block, Field (*nth)(int), int n) {
  const Field fields[4] = {nth(n), nth(n + 1), nth(n + 2), nth(n + 3)};
  const std::array shifts = {fields[0].shift, fields[1].shift, fields[2].shift, fields[3].shift};
  const Words first = block[fields[0].word];
  const bool are_in_place = shifts[0] == 0 && shifts[1] == 8 && shifts[2] == 16 && shifts[3] == 24;
  if (fields[2].word == fields[0].word) return are_in_place ? first : bytes_at(first, shifts);
  return hn::BitwiseIfThenElse(word(0xFFFF), bytes_at(first, shifts), bytes_at(block[fields[2].word], shifts));
}

// Two vectors of indices into tables of bytes. They are looked up together, so that they share the loads of a table.
struct ByteIndices {
  static constexpr int kVectors = 2;

  // found = table[256 * high + low]
  template <int Size>
  HWY_INLINE void look_up(const std::uint8_t* table, Codes (&found)[kVectors]) const {
    if constexpr (Size == 256) {
      // Each permutation replaces the indices that lie in its half. The compiler would blend two whole results.
      const auto* vectors = reinterpret_cast<const __m512i*>(table);
      for (int v = 0; v < kVectors; ++v) {
        const auto is_later = hn::MaskFromVec(low[v]);
        found[v] = low[v];
        for (Index half = 0; half < 2; ++half) {
          asm("vpermi2b %2, %1, %0%{%3%}"
              : "+v"(found[v].raw)
              : "v"(vectors[2 * half]), "v"(vectors[2 * half + 1]),
                "Yk"((half == 0 ? hn::Not(is_later) : is_later).raw));
        }
      }
    } else {
      Codes later[kVectors];
      look_up<Size / 2>(table, found);
      look_up<Size / 2>(table + Size / 2, later);
      for (int v = 0; v < kVectors; ++v)
        found[v] = hn::IfThenElse(hn::TestBit(high[v], hn::Set(kU8, Size / 512)), later[v], found[v]);
    }
  }

  Codes low[kVectors];
  Codes high[kVectors];  // Bits that would lead beyond the table are ignored.
};

template <Element E>
  requires Format<E>::kHasCodebook
struct Unpacker<E> {
  HWY_INLINE explicit Unpacker(const Block& block) {
    kIsLarge && !tuning.permutes_quickly ? gather_entries(block, tables()) : permute_entries(block, tables());
  }

  HWY_INLINE Octet codes(const Block& block, int i) const {
    const int at = i % 4 * 8;
    const Words signs = bytes_at(paired_signs(block, i / 4 * 4), {at, at + 2, at + 4, at + 6});
    const int n = i * Of::kEntriesPerOctet;
    return {quad<0>(n, signs), quad<1>(n + Of::kEntriesPerOctet - 1, signs)};
  }

 private:
  using Of = Format<E>;
  static constexpr int kSize = Of::kCodebook.size();
  static constexpr bool kIsLarge = kSize > 512;  // Its tables do not fit in registers.

  // Both halves together have a nibble for each byte of the codebook's entry: its level, or its two levels of two bits.
  struct alignas(64) Tables {
    std::uint8_t halves[2][kSize];
    std::uint32_t both_halves[kSize];
  };

  static HWY_NOINLINE const Tables& tables() {
    static const Tables made = [] {
      Tables each{};
      for (int i = 0; i < kSize; ++i) {
        for (int k = 0; k < 4; ++k) {
          const std::uint32_t byte = Of::kCodebook[i] >> 8 * k;
          each.both_halves[i] |= ((byte >> 1 & 7) | (byte >> 3 & 12)) << 4 * k;
        }
        for (int half = 0; half < 2; ++half) each.halves[half][i] = each.both_halves[i] >> 8 * half;
      }
      return each;
    }();
    return made;
  }

  HWY_INLINE void permute_entries(const Block& block, const Tables& tables) {
#pragma GCC unroll 8
    for (int n = 0; n < kEntriesPerBlock<E>; n += 4 * ByteIndices::kVectors) {
      ByteIndices indices;
      for (int v = 0; v < ByteIndices::kVectors; ++v) {
        indices.low[v] = hn::BitCast(kU8, four_fields(block, Of::low_bits, n + 4 * v));
        indices.high[v] = hn::BitCast(kU8, four_fields(block, Of::high_bits, n + 4 * v));
      }
      Codes halves[2][ByteIndices::kVectors];
      indices.look_up<kSize>(tables.halves[0], halves[0]);
      indices.look_up<kSize>(tables.halves[1], halves[1]);
      for (int v = 0; v < ByteIndices::kVectors; ++v) {
        const Words first = hn::BitCast(kU32, halves[0][v]);
        const Words second = hn::BitCast(kU32, halves[1][v]);
        found_[n / 4 + v][0] = hn::BitwiseIfThenElse(word(0x00FF00FF), first, hn::ShiftLeft<8>(second));
        found_[n / 4 + v][1] = hn::BitwiseIfThenElse(word(0x00FF00FF), hn::ShiftRight<8>(first), second);
      }
      if (kIsLarge) asm volatile("" ::: "memory");  // Or the compiler would copy the tables to the stack.
    }
  }

  HWY_INLINE void gather_entries(const Block& block, const Tables& tables) {
#pragma GCC unroll 16
    for (int pair = 0; pair < kEntriesPerBlock<E> / 2; ++pair) {
      const int n = pair / 2 * 4 + pair % 2;
      found_[n / 4][n % 2] = gather(tables.both_halves, index_of<Of>(block, n)) |
                             hn::ShiftLeft<16>(gather(tables.both_halves, index_of<Of>(block, n + 2)));
    }
  }

  // A byte for each of octets i to i + 3, with the signs of columns 0, 4, 1, 5, 2, 6, 3 and 7. From its top, a matrix
  // has a byte for each of those, with the stored bits whose parity it is.
  static HWY_INLINE Words paired_signs(const Block& block, int i) {
    constexpr int kWidth = Of::signs(0).width;
    constexpr std::int64_t kMatrix =
        kWidth == 1 ? 0x0101010101010101 : 0x0110022004400800 | (kWidth == 7 ? 0x7F : 0x80);
    return {_mm512_gf2p8affine_epi64_epi8(four_fields(block, Of::signs, i).raw, _mm512_set1_epi64(kMatrix), 0)};
  }

  // The first or second quad of an octet, from the n-th entry. Two signs and a nibble of levels choose each code.
  template <int Which>
  HWY_INLINE Words quad(int n, Words signs) const {
    alignas(64) static constexpr auto kCodes = [] {
      std::array<std::uint8_t, 64> codes{};
      for (int i = 0; i < 64; ++i) {
        const int level = Of::kEntriesPerOctet == 1 ? i >> (2 + 2 * Which) & 3 : i >> 2 & 7;
        codes.at(i) = Of::kLevels.at(2 * level + (i >> Which & 1));
      }
      return codes;
    }();
    const int at = n % 4 / 2 * 16 - 2;
    const Words levels = bytes_at(found_[n / 4][n % 2], {at, at + 4, at + 8, at + 12});
    const Words choices = hn::BitwiseIfThenElse(word(0x03030303), signs, levels);
    return hn::BitCast(kU32, hn::TableLookupLanes(hn::Load(kU8, kCodes.data()), {choices.raw}));
  }

  Words found_[kEntriesPerBlock<E> / 4]
              [2];  // For each four entries, both halves of the even ones, and then of the odd ones.
};

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
