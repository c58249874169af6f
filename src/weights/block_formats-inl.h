// Where each of GGUF's block types keeps its scale, steps, minimums and codes. It is written once, as shifts and masks
// of a block's 32-bit words, and included twice: block_types.cc reads one block with it, and the CPU's kernels read a
// block in each lane of a vector. So it has no include guard, and whoever includes it has defined:
//   Words, Floats        with their operators, and word(number) and all(number) to make them
//   Block                block[i] is its i-th word, and block.spare() its spare bytes
//   bits(w, shift, mask), shifted_left(w, shift), signed_byte(w, byte)
//   floats_of(w), of a signed integer; half_of(w), of the F16 in its low bits; as_floats(w), of its bits
//   look_up(table of 16, w), for each byte; look_up_low_nibbles(table, w), for each byte below 128
//   gather(codebook, w)
// PlainUnpacker<Format<E>>::codes(block, i) gives the codes of columns 8i to 8i + 7.

// NOLINTBEGIN(misc-definitions-in-headers)
#define GLOAM_FORMAT [[gnu::always_inline]] static inline

// A code in each byte.
struct Octet {
  Words first;
  Words second;
};

using Levels = std::array<std::uint8_t, 16>;

GLOAM_FORMAT Words nibbles(Words words, int half) { return bits(words, 4 * half, 0x0F0F0F0F); }

// Some bits of one of a block's words.
struct Field {
  int word;
  int shift;
  int width;

  // The `index`-th of that width, counted from the word `first`.
  static constexpr Field nth(int first, int width, int index) {
    return {first + index * width / 32, index * width % 32, width};
  }
};

GLOAM_FORMAT Words field(const Block& block, Field at) { return bits(block[at.word], at.shift, (1U << at.width) - 1); }

GLOAM_FORMAT Words field(const Block& block, int first, int width, int index) {
  return field(block, Field::nth(first, width, index));
}

// Some bits of each byte, moved from place `from` to place `to`.
GLOAM_FORMAT Words moved(Words words, int from, int to, std::uint32_t mask) {
  return shifted_left(bits(words, from, mask * 0x01010101), to);
}

// Multiplying by this puts bit k of four at bit 8k, and bit 4 + k at bit 8k + 4.
inline constexpr std::uint32_t kSpreader = 0x00204081;

template <Element>
struct Format;

// Formats say only where they differ from this.
struct PlainFormat {
  static constexpr bool kHasCodebook = false;
  GLOAM_FORMAT Floats scale(const Block& block) { return half_of(block.spare()); }
  GLOAM_FORMAT Words steps(const Block& /*block*/, int /*group*/) { return word(1); }
  GLOAM_FORMAT Floats minimum(const Block& /*block*/, int /*group*/) { return all(0); }
};

// For those that give their codes four at a time.
template <Element E>
struct ByQuads : PlainFormat {
  GLOAM_FORMAT Octet codes(const Block& block, int i) {
    return {Format<E>::quad(block, 2 * i), Format<E>::quad(block, 2 * i + 1)};
  }
};

// For those whose first word has the scale, and then the minimum.
template <Element E>
struct WithMinimum : ByQuads<E> {
  GLOAM_FORMAT Floats scale(const Block& block) { return half_of(block[0]); }
  GLOAM_FORMAT Floats minimum(const Block& block, int /*group*/) {
    return all(0) - half_of(bits(block[0], 16, 0xFFFF));
  }
};

// Sixteen bytes hold 16 codes in their low halves, and the next 16 in their high halves.
GLOAM_FORMAT Words quad_of_32(const Block& block, int first, int q) { return nibbles(block[first + q % 4], q / 4); }

// The same, after a word of fifth bits.
GLOAM_FORMAT Words five_bit_quad_of_32(const Block& block, int first, int q) {
  return quad_of_32(block, first + 1, q) | (field(block, first, 4, q) * word(kSpreader << 4) & word(0x10101010));
}

template <>
struct Format<Element::kQ8_0> : ByQuads<Element::kQ8_0> {
  GLOAM_FORMAT Words quad(const Block& block, int q) { return block[q] ^ word(0x80808080); }
};

template <>
struct Format<Element::kQ4_0> : ByQuads<Element::kQ4_0> {
  GLOAM_FORMAT Words quad(const Block& block, int q) { return quad_of_32(block, 0, q); }
};

template <>
struct Format<Element::kQ4_1> : WithMinimum<Element::kQ4_1> {
  GLOAM_FORMAT Words quad(const Block& block, int q) { return quad_of_32(block, 1, q); }
};

template <>
struct Format<Element::kQ5_0> : ByQuads<Element::kQ5_0> {
  GLOAM_FORMAT Words quad(const Block& block, int q) { return five_bit_quad_of_32(block, 0, q); }
};

template <>
struct Format<Element::kQ5_1> : WithMinimum<Element::kQ5_1> {
  GLOAM_FORMAT Words quad(const Block& block, int q) { return five_bit_quad_of_32(block, 1, q); }
};

// In the K types, 32 bytes hold two bits each of 128 columns. These are put at place `to`.
GLOAM_FORMAT Words two_bit_quad(const Block& block, int first, int q, int to) {
  return moved(block[first + q / 32 * 8 + q % 8], q / 8 % 4 * 2, to, 3);
}

// 16 bytes of steps and minimums, 64 of codes, the scale, and that of the minimums.
template <>
struct Format<Element::kQ2K> : ByQuads<Element::kQ2K> {
  GLOAM_FORMAT Floats scale(const Block& block) { return half_of(block[20]); }
  GLOAM_FORMAT Words steps(const Block& block, int group) { return field(block, 0, 4, 2 * group); }
  GLOAM_FORMAT Floats minimum(const Block& block, int group) {
    return half_of(field(block, 20, 16, 1)) * floats_of(field(block, 0, 4, 2 * group + 1));
  }
  GLOAM_FORMAT Words quad(const Block& block, int q) { return two_bit_quad(block, 4, q, 0); }
};

// 32 bytes of third bits, 64 of low bits, and 12 of six-bit steps.
template <>
struct Format<Element::kQ3K> : ByQuads<Element::kQ3K> {
  GLOAM_FORMAT Words steps(const Block& block, int group) {
    const Words four = nibbles(block[24 + group / 4 % 2], group / 8) | moved(block[26], group / 4 * 2, 4, 3);
    return bits(four, group % 4 * 8, 255) - word(32);
  }
  GLOAM_FORMAT Words quad(const Block& block, int q) {
    return two_bit_quad(block, 8, q, 0) | moved(block[q % 8], q / 8, 2, 1);
  }
};

// The scale and that of the minimums, then eight steps and eight minimums of six bits in 12 bytes. Each 32 bytes of
// nibbles hold one group in their low halves and the next in their high halves.
template <Element E>
struct WithSixBitSteps : WithMinimum<E> {
  GLOAM_FORMAT Words six_bits(const Block& block, int which, int group) {
    if (group < 4) return bits(block[1 + which], group * 8, 63);
    return bits(nibbles(block[3], which) | moved(block[1 + which], 6, 4, 3), group % 4 * 8, 255);
  }
  GLOAM_FORMAT Words steps(const Block& block, int group) { return six_bits(block, 0, group); }
  GLOAM_FORMAT Floats minimum(const Block& block, int group) {
    return half_of(field(block, 0, 16, 1)) * floats_of(six_bits(block, 1, group));
  }
  GLOAM_FORMAT Words low_bits(const Block& block, int first, int q) {
    return nibbles(block[first + q / 16 * 8 + q % 8], q / 8 % 2);
  }
};

template <>
struct Format<Element::kQ4K> : WithSixBitSteps<Element::kQ4K> {
  GLOAM_FORMAT Words quad(const Block& block, int q) { return low_bits(block, 4, q); }
};

template <>
struct Format<Element::kQ5K> : WithSixBitSteps<Element::kQ5K> {
  GLOAM_FORMAT Words quad(const Block& block, int q) {
    return low_bits(block, 12, q) | moved(block[4 + q % 8], q / 8, 4, 1);
  }
};

// 128 bytes of low nibbles, 64 of high bits, and 16 signed steps.
template <>
struct Format<Element::kQ6K> : ByQuads<Element::kQ6K> {
  GLOAM_FORMAT Words steps(const Block& block, int group) { return signed_byte(block[48 + group / 4], group % 4); }
  GLOAM_FORMAT Words quad(const Block& block, int q) {
    return nibbles(block[q / 32 * 16 + q % 16], q / 16 % 2) | two_bit_quad(block, 32, q, 4);
  }
};

// The types from here on have levels that are not evenly spaced, and a nibble chooses one.
constexpr Levels levels_about(int middle, std::array<int, 16> values) {
  Levels levels{};
  for (int i = 0; i < 16; ++i) levels.at(i) = static_cast<std::uint8_t>(middle + values.at(i));
  return levels;
}

alignas(16) inline constexpr Levels kIq4Levels = levels_about(128, {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25,
                                                                    38, 53, 69, 89, 113});

template <>
struct Format<Element::kIq4Nl> : ByQuads<Element::kIq4Nl> {
  GLOAM_FORMAT Words quad(const Block& block, int q) { return look_up(kIq4Levels, quad_of_32(block, 0, q)); }
};

// The scale, the steps' high bits, and a word of their low bits.
template <>
struct Format<Element::kIq4Xs> : ByQuads<Element::kIq4Xs> {
  GLOAM_FORMAT Floats scale(const Block& block) { return half_of(block[0]); }
  GLOAM_FORMAT Words steps(const Block& block, int group) {
    return (field(block, 1, 4, group) | bits(block[0], 12 + 2 * group, 0x30)) - word(32);
  }
  GLOAM_FORMAT Words quad(const Block& block, int q) {
    return look_up(kIq4Levels, quad_of_32(block, 2 + q / 8 * 4, q % 8));
  }
};

// Levels are twice the E2M1 floats. The scale is 2^(byte - 128), in two factors because it may be subnormal.
template <>
struct Format<Element::kMxfp4> : ByQuads<Element::kMxfp4> {
  alignas(16) static constexpr Levels kLevels = levels_about(16,
                                                             {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12});
  GLOAM_FORMAT Floats scale(const Block& block) {
    const Words half = bits(block.spare(), 1, 127);
    return as_floats(shifted_left(half + word(63), 23)) * as_floats(shifted_left(block.spare() - half + word(63), 23));
  }
  GLOAM_FORMAT Words quad(const Block& block, int q) { return look_up(kLevels, quad_of_32(block, 0, q)); }
};

// The rest take their levels from a codebook. The n-th entry's index has its low byte at low_bits(n), and any others at
// high_bits(n). The i-th octet has signs(i). Their steps are odd, and the scale is `Eighths` / 8 of the stored one,
// which keeps both whole.
template <const auto& Entries, const Levels& TheirLevels, int Eighths, int EntriesPerOctet = 1>
struct FromCodebook : PlainFormat {
  static constexpr bool kHasCodebook = true;
  static constexpr const auto& kCodebook = Entries;
  static constexpr const Levels& kLevels = TheirLevels;
  static constexpr int kEntriesPerOctet = EntriesPerOctet;
  GLOAM_FORMAT Floats scale(const Block& block) { return half_of(block.spare()) * all(Eighths / 8.0F); }
  static constexpr Field low_bits(int n) { return Field::nth(0, 8, n); }
  static constexpr Field high_bits(int /*n*/) { return {}; }
};

GLOAM_FORMAT Words odd(Words number) { return number + number + word(1); }

alignas(16) inline constexpr Levels kIq2Levels = levels_about(43, {8, -8, 25, -25, 43, -43});

// Each group has a word of four entries, then one of their signs and its steps.
template <>
struct Format<Element::kIq2Xxs> : FromCodebook<kIq2XxsCodebook, kIq2Levels, 1> {
  GLOAM_FORMAT Words steps(const Block& block, int group) { return odd(bits(block[2 * group + 1], 28, 15)); }
  static constexpr Field low_bits(int n) { return Field::nth(n / 4 * 2, 8, n % 4); }
  static constexpr Field signs(int i) { return Field::nth(i / 4 * 2 + 1, 7, i % 4); }
};

// Sixteen bits for each entry and its signs, then the steps.
template <>
struct Format<Element::kIq2Xs> : FromCodebook<kIq2XsCodebook, kIq2Levels, 1> {
  GLOAM_FORMAT Words steps(const Block& block, int group) { return odd(field(block, 16, 4, group)); }
  static constexpr Field low_bits(int n) { return {n / 2, n % 2 * 16, 8}; }
  static constexpr Field high_bits(int n) { return {n / 2, n % 2 * 16 + 8, 1}; }
  static constexpr Field signs(int i) { return {i / 2, i % 2 * 16 + 9, 7}; }
};

// The entries' low bytes, the signs, the entries' high bits, and the steps.
template <>
struct Format<Element::kIq2S> : FromCodebook<kIq2SCodebook, kIq2Levels, 1> {
  GLOAM_FORMAT Words steps(const Block& block, int group) { return odd(field(block, 18, 4, group)); }
  static constexpr Field high_bits(int n) { return Field::nth(16, 2, n); }
  static constexpr Field signs(int i) { return Field::nth(8, 8, i); }
};

alignas(16) inline constexpr Levels kIq3XxsLevels = levels_about(31, {2, -2, 6, -6, 10, -10, 14, -14, 18, -18, 22, -22,
                                                                      26, -26, 31, -31});

// A byte for each four weights, then a word of signs and steps for each group.
template <>
struct Format<Element::kIq3Xxs> : FromCodebook<kIq3XxsCodebook, kIq3XxsLevels, 4, 2> {
  GLOAM_FORMAT Words steps(const Block& block, int group) { return odd(bits(block[16 + group], 28, 15)); }
  static constexpr Field signs(int i) { return Field::nth(16 + i / 4, 7, i % 4); }
};

alignas(16) inline constexpr Levels kIq3SLevels = levels_about(15, {1, -1, 3, -3, 5, -5, 7, -7, 9, -9, 11, -11, 13, -13,
                                                                    15, -15});

// The entries' low bytes, their ninth bits, the signs, and the steps.
template <>
struct Format<Element::kIq3S> : FromCodebook<kIq3SCodebook, kIq3SLevels, 8, 2> {
  GLOAM_FORMAT Words steps(const Block& block, int group) { return odd(field(block, 26, 4, group)); }
  static constexpr Field high_bits(int n) { return Field::nth(16, 1, n); }
  static constexpr Field signs(int i) { return Field::nth(18, 8, i); }
};

// IQ1's levels are -1, 0 and 1. Its one sign moves all of an entry's by an eighth, up or down.
alignas(16) inline constexpr Levels kIq1Levels = levels_about(9, {-7, -9, 1, -1, 9, 7});

// The entries' low bytes, then 16 bits for each group: four times three high bits, its steps, and its sign.
template <>
struct Format<Element::kIq1S> : FromCodebook<kIq1Codebook, kIq1Levels, 1> {
  static constexpr Field of_group(int group, int shift, int width) {
    return {8 + group / 2, group % 2 * 16 + shift, width};
  }
  GLOAM_FORMAT Words steps(const Block& block, int group) { return odd(field(block, of_group(group, 12, 3))); }
  static constexpr Field high_bits(int n) { return of_group(n / 4, n % 4 * 3, 3); }
  static constexpr Field signs(int i) { return of_group(i / 4, 15, 1); }
};

// The entries' low bytes, and a nibble for each one's high bits and sign. Then four times 16 bits, each with four steps
// and a nibble of the scale.
template <>
struct Format<Element::kIq1M> : FromCodebook<kIq1Codebook, kIq1Levels, 1> {
  GLOAM_FORMAT Floats scale(const Block& block) {
    return half_of(bits(block[12], 12, 0xF) | bits(block[12], 24, 0xF0) | bits(block[13], 4, 0xF00) |
                   bits(block[13], 16, 0xF000)) *
           all(0.125F);
  }
  GLOAM_FORMAT Words steps(const Block& block, int group) {
    return odd(bits(block[12 + group / 8], group / 4 % 2 * 16 + group % 4 * 3, 7));
  }
  static constexpr Field high_bits(int n) { return {8 + n / 8, n % 8 * 4, 3}; }
  static constexpr Field signs(int i) { return Field::nth(8, 1, 4 * i + 3); }
};

template <class Of>
GLOAM_FORMAT Words index_of(const Block& block, int n) {
  return field(block, Of::low_bits(n)) | shifted_left(field(block, Of::high_bits(n)), 8);
}

// An octet's signs, in the lowest bits of an entry's nibbles. Of seven, the eighth makes their number even.
GLOAM_FORMAT Words spread_signs(const Block& block, Field at) {
  const Words signs = field(block, at);
  if (at.width == 1) return signs * word(0x11111111);
  const Words seven = (signs & word(127)) * word(kSpreader) & word(0x01111111);
  return seven | (at.width == 7 ? seven * word(0x11111111) & word(0x10000000) : shifted_left(signs & word(128), 21));
}

// entries.entry(block, n) gives the n-th entry that the block names.
template <class Of, class Entries>
GLOAM_FORMAT Octet codes_from_entries(const Block& block, int i, const Entries& entries) {
  const Words signs = spread_signs(block, Of::signs(i));
  if constexpr (Of::kEntriesPerOctet == 1) {
    // These have at most four levels, which leave the top bit of every nibble clear.
    const Words both = entries.entry(block, i) | signs;
    return {look_up_low_nibbles(Of::kLevels, both), look_up_low_nibbles(Of::kLevels, bits(both, 4, 0xFFFFFFFF))};
  } else {
    const Words both = entries.entry(block, 2 * i) | shifted_left(entries.entry(block, 2 * i + 1), 4) | signs;
    return {look_up(Of::kLevels, nibbles(both, 0)), look_up(Of::kLevels, nibbles(both, 1))};
  }
}

// A kernel may have a faster way to the entries of a codebook.
template <class Of>
struct PlainUnpacker {
  GLOAM_FORMAT Words entry(const Block& block, int n) { return gather(Of::kCodebook.data(), index_of<Of>(block, n)); }

  GLOAM_FORMAT Octet codes(const Block& block, int i) {
    if constexpr (Of::kHasCodebook) {
      return codes_from_entries<Of>(block, i, PlainUnpacker());
    } else {
      return Of::codes(block, i);
    }
  }
};

#undef GLOAM_FORMAT
// NOLINTEND(misc-definitions-in-headers)
