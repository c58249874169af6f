#include "weights/block_types.h"

#include <cstring>

#include "weights/codebooks.h"

namespace gloam {
namespace {

using Words = std::uint32_t;
using Floats = float;

struct Block {
  const BlockType& type;
  const std::byte* bytes;

  Words read(Index at, std::size_t count) const {
    Words value = 0;
    std::memcpy(&value, bytes + at, count);
    return value;
  }
  Words operator[](Index index) const { return read(type.words_at() + 4 * index, 4); }
  Words spare() const { return read(type.spare_at(), type.spare_bytes()); }
};

Words word(std::uint32_t value) { return value; }
Floats all(float value) { return value; }
Words bits(Words words, int shift, std::uint32_t mask) { return words >> shift & mask; }
Words shifted_left(Words words, int shift) { return words << shift; }
Words signed_byte(Words words, int byte) { return static_cast<std::int32_t>(words << (24 - 8 * byte)) >> 24; }
Floats floats_of(Words words) { return static_cast<float>(static_cast<std::int32_t>(words)); }
Floats half_of(Words words) { return from_f16(words); }
Floats as_floats(Words words) { return std::bit_cast<float>(words); }
Words gather(const std::uint32_t* codebook, Words index) { return codebook[index]; }

Words look_up(const std::array<std::uint8_t, 16>& table, Words indices) {
  Words found = 0;
  for (int shift = 0; shift < 32; shift += 8) found |= Words{table[bits(indices, shift, 15)]} << shift;
  return found;
}
Words look_up_low_nibbles(const std::array<std::uint8_t, 16>& table, Words bytes) { return look_up(table, bytes); }

#include "weights/block_formats-inl.h"

template <std::size_t I>
void append(const std::byte* bytes, QuantizedRows& out) {
  using Of = Format<kBlockTypes[I].element>;
  constexpr BlockShape kShape = kBlockTypes[I].shape;
  const Block block{kBlockTypes[I], bytes};
  for (int group = 0; group < kShape.groups(); ++group) {
    out.scales.push_back(Of::scale(block) * floats_of(Of::steps(block, group)));
    if (kShape.has_minimums) out.offsets.push_back(-Of::minimum(block, group));
  }
  const Words lift = (kBlockTypes[I].grouping().middle() - kShape.middle) * 0x01010101U;
  out.codes.resize(out.codes.size() + kShape.columns);
  std::uint8_t* codes = &out.codes[out.codes.size() - kShape.columns];
  for (int i = 0; i < kShape.columns / 8; ++i, codes += 8) {
    const auto [first, second] = PlainUnpacker<Of>::codes(block, i);
    const Octet lifted{first + lift, second + lift};
    std::memcpy(codes, &lifted, 8);
  }
}

}  // namespace

void append_block(const BlockType& type, const std::byte* block, QuantizedRows& out) {
  visit_block_type(type, [&]<std::size_t I>() { append<I>(block, out); });
}

// Each has an F16 scale. Then come 32 signed bytes, or any fifth bits and 16 bytes with a nibble each of two codes.
std::vector<std::byte> quantize_to_blocks(const BlockType& type, std::span<const float> weights, Index columns) {
  const int bits = std::bit_width(static_cast<unsigned>(type.shape.middle));
  const QuantizedRows rows = quantize(weights, columns, {bits, 32});
  std::vector<std::byte> blocks(rows.scales.size() * type.bytes);
  std::byte* next = blocks.data();
  const auto put = [&](std::uint32_t value, int bytes) {
    for (int byte = 0; byte < bytes; ++byte) *next++ = static_cast<std::byte>(value >> 8 * byte);
  };
  for (const std::uint8_t* codes = rows.codes.data(); const float scale : rows.scales) {
    put(to_f16(scale), 2);
    std::uint32_t fifth_bits = 0;
    for (int k = 0; bits == 5 && k < 32; ++k) fifth_bits |= (codes[k] >> 4U & 1U) << k;
    if (bits == 5) put(fifth_bits, 4);
    for (int k = 0; bits == 8 && k < 32; ++k) put(codes[k] ^ 128, 1);
    for (int k = 0; bits < 8 && k < 16; ++k) put((codes[k] & 15) | codes[k + 16] << 4, 1);
    codes += 32;
  }
  return blocks;
}

}  // namespace gloam
