#include "backends/cpu/kernels/strip.h"

#include <cstring>

#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/kernels/matmul.h"

namespace gloam::cpu {
namespace {

void pack_scale(const StripLayout& layout, const QuantizedRows& weights, Index index, Index lane, std::byte* scales) {
  const float scale = weights.scales[index];
  if (!layout.wide_scales) {
    reinterpret_cast<Bf16*>(scales)[lane] = to_bf16(scale);
    return;
  }
  auto* floats = reinterpret_cast<float*>(scales);
  floats[lane] = scale;
  if (!weights.offsets.empty()) floats[kStripWidth + lane] = weights.offsets[index];
  if (layout.grouping.has_zeros)
    floats[kStripWidth + lane] = scale * static_cast<float>(layout.grouping.middle() - weights.zeros[index]);
}

void pack_codes(Grouping grouping, const std::uint8_t* codes, std::byte* lane) {
  const Index codes_per_step = 32 / grouping.bits;
  for (Index k = 0; k < grouping.group; k += codes_per_step, lane += kStripStepBytes) {
    std::uint32_t word = 0;
    std::uint32_t high = 0;
    std::memcpy(&word, codes + k, 4);
    if (grouping.bits == 4) std::memcpy(&high, codes + k + 4, 4);
    word |= high << 4;
    std::memcpy(lane, &word, 4);
  }
}

}  // namespace

StripLayout strip_layout(Precision precision, Index inputs) {
  StripLayout layout{precision, inputs};
  if (layout.quantized()) layout.grouping = default_grouping(precision == Precision::kInt4 ? 4 : 8, inputs);
  layout.spread = layout.quantized();
  return layout;
}

StripLayout strip_layout(Grouping stored, Index inputs) {
  return {.precision = stored.bits == 4 ? Precision::kInt4 : Precision::kInt8,
          .inputs = inputs,
          .grouping = stored,
          .wide_scales = true};
}

StripLayout strip_layout(const BlockType& type, Index inputs) {
  return {.precision = Precision::kInt8, .inputs = inputs, .grouping = {8, type.shape.columns}, .blocks = &type};
}

StripLayout five_bit_layout(Index inputs) {
  StripLayout layout = strip_layout(*block_type_of(Element::kQ5_0), inputs);
  layout.spread = true;
  return layout;
}

void pack_strip(const StripLayout& layout, std::span<const float> weights, std::byte* strip) {
  if (layout.quantized()) {
    const Index depth = layout.depth();
    std::vector<float> rows(std::ssize(weights) / layout.inputs * depth);
    for (Index lane = 0; lane * depth < std::ssize(rows); ++lane) {
      spread_row(&weights[lane * layout.inputs], layout.inputs, 1.0F / kSpreadWidth, &rows[lane * depth]);
    }
    if (layout.blocks == nullptr) return pack_strip(layout, quantize(rows, depth, layout.grouping), strip);
    const std::vector<std::byte> blocks = quantize_to_blocks(*layout.blocks, rows, depth);
    return pack_blocks(layout, blocks.data(), std::ssize(rows) / depth, strip);
  }
  for (Index lane = 0; lane < std::ssize(weights) / layout.inputs; ++lane) {
    const float* row = &weights[lane * layout.inputs];
    for (Index k = 0; k < layout.inputs; ++k) {
      if (layout.precision == Precision::kF32) {
        reinterpret_cast<float*>(strip)[k * kStripWidth + lane] = row[k];
      } else {
        reinterpret_cast<Bf16*>(strip)[(k / 2 * kStripWidth + lane) * 2 + k % 2] = to_bf16(row[k]);
      }
    }
  }
}

void pack_strip(const StripLayout& layout, const QuantizedRows& weights, std::byte* strip) {
  const Index lanes = std::ssize(weights.scales) / weights.groups;
  for (Index group = 0; group < weights.groups; ++group, strip += layout.group_bytes()) {
    for (Index lane = 0; lane < lanes; ++lane) {
      const Index index = lane * weights.groups + group;
      pack_scale(layout, weights, index, lane, strip);
      pack_codes(layout.grouping, &weights.codes[index * layout.grouping.group],
                 strip + layout.scale_bytes() + lane * 4);
    }
  }
}

}  // namespace gloam::cpu
