// GGUF's quantized types. Each cuts a row into blocks of a fixed size, and a block into groups:
//   weight = the block's scale * the group's steps * (code - middle) - the group's minimum
// block_formats-inl.h says where each type keeps those.
#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "base/element.h"
#include "weights/quantize.h"

namespace gloam {

// What the arithmetic on a type depends on.
struct BlockShape {
  int columns;
  int group;
  int middle;
  int reach;  // No code is further from the middle.
  bool has_minimums = false;

  constexpr int groups() const { return columns / group; }
};

struct BlockType {
  Element element;
  std::string_view name;
  int bytes;
  BlockShape shape;
  bool spare_is_last = false;

  // A block is read as 32-bit words. The one or two bytes that are left over hold its scale.
  constexpr int words() const { return bytes / 4; }
  constexpr int spare_bytes() const { return bytes % 4; }
  constexpr int words_at() const { return spare_is_last ? 0 : spare_bytes(); }
  constexpr int spare_at() const { return spare_is_last ? 4 * words() : 0; }

  // How append_block() holds its values, without loss.
  Grouping grouping() const {
    return {element == Element::kQ4_0 ? 4 : 8, shape.group, shape.has_minimums, /*has_zeros=*/false};
  }
};

inline constexpr auto kBlockTypes = std::to_array<BlockType>({
    {Element::kQ8_0, "Q8_0", 34, {32, 32, 128, 128}},
    {Element::kQ4_0, "Q4_0", 18, {32, 32, 8, 8}},
    {Element::kQ4_1, "Q4_1", 20, {32, 32, 0, 15, true}},
    {Element::kQ5_0, "Q5_0", 22, {32, 32, 16, 16}},
    {Element::kQ5_1, "Q5_1", 24, {32, 32, 0, 31, true}},
    {Element::kQ2K, "Q2_K", 84, {256, 16, 0, 3, true}},
    {Element::kQ3K, "Q3_K", 110, {256, 16, 4, 4}, /*spare_is_last=*/true},
    {Element::kQ4K, "Q4_K", 144, {256, 32, 0, 15, true}},
    {Element::kQ5K, "Q5_K", 176, {256, 32, 0, 31, true}},
    {Element::kQ6K, "Q6_K", 210, {256, 16, 32, 32}, /*spare_is_last=*/true},
    {Element::kIq4Nl, "IQ4_NL", 18, {32, 32, 128, 128}},
    {Element::kIq4Xs, "IQ4_XS", 136, {256, 32, 128, 128}},
    {Element::kIq3S, "IQ3_S", 110, {256, 32, 15, 15}},
    {Element::kIq3Xxs, "IQ3_XXS", 98, {256, 32, 31, 31}},
    {Element::kIq2S, "IQ2_S", 82, {256, 16, 43, 43}},
    {Element::kIq2Xs, "IQ2_XS", 74, {256, 16, 43, 43}},
    {Element::kIq2Xxs, "IQ2_XXS", 66, {256, 32, 43, 43}},
    {Element::kIq1M, "IQ1_M", 56, {256, 16, 9, 9}},
    {Element::kIq1S, "IQ1_S", 50, {256, 32, 9, 9}},
    {Element::kMxfp4, "MXFP4", 17, {32, 32, 16, 16}},
});

// Null for an element that does not come in blocks.
constexpr const BlockType* block_type_of(Element element) {
  for (const BlockType& type : kBlockTypes) {
    if (type.element == element) return &type;
  }
  return nullptr;
}

// Calls visit.template operator()<I>(), where `type` is kBlockTypes[I].
template <class Visit>
void visit_block_type(const BlockType& type, const Visit& visit) {
  [&]<std::size_t... I>(std::index_sequence<I...>) {
    ((type.element == kBlockTypes[I].element ? visit.template operator()<I>() : void()), ...);
  }(std::make_index_sequence<kBlockTypes.size()>());
}

void append_block(const BlockType& type, const std::byte* block, QuantizedRows& out);

// Rows of `columns` weights as Q8_0, Q5_0 or Q4_0, each padded to whole blocks.
std::vector<std::byte> quantize_to_blocks(const BlockType& type, std::span<const float> weights, Index columns);

}  // namespace gloam
