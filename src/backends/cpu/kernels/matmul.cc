#include "backends/cpu/kernels/matmul.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/kernels/dot_products.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/matmul.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {
namespace {

void spread_row(const float* row, Index count, float factor, float* out) {
  constexpr Index kVectors = kSpreadWidth / kLanes;
  const Ints lanes = hn::Iota(kI32, 0);
  for (Index k = 0; k < count; k += kSpreadWidth) {
    Floats run[kVectors];
    for (Index v = 0; v < kVectors; ++v) run[v] = load(row + k + v * kLanes, count - k - v * kLanes);
#pragma GCC unroll 4
    for (int stride = 1; stride < kLanes; stride *= 2) {
      const auto partners = hn::IndicesFromVec(kF32, hn::Xor(lanes, hn::Set(kI32, stride)));
      const auto second = hn::RebindMask(kF32, hn::TestBit(lanes, hn::Set(kI32, stride)));
      const Floats signs = hn::IfThenElse(second, all(-1), all(1));
      for (Floats& values : run) values = hn::MulAdd(values, signs, hn::TableLookupLanes(values, partners));
    }
    for (Index stride = 1; stride < kVectors; stride *= 2) {
      for (Index v = 0; v < kVectors; ++v) {
        if ((v & stride) != 0) continue;
        const Floats difference = hn::Sub(run[v], run[v + stride]);
        run[v] = hn::Add(run[v], run[v + stride]);
        run[v + stride] = difference;
      }
    }
    for (Index v = 0; v < kVectors; ++v) hn::StoreU(hn::Mul(run[v], all(factor)), kF32, out + k + v * kLanes);
  }
}

void interleave(std::int8_t* codes, Index count) {
  for (Index k = 0; k < count; k += 8) {
    const std::array<std::int8_t, 8> parted = {codes[k],     codes[k + 2], codes[k + 4], codes[k + 6],
                                               codes[k + 1], codes[k + 3], codes[k + 5], codes[k + 7]};
    std::ranges::copy(parted, codes + k);
  }
}

// A row is quantized so many columns at a time. Each pass over a group is a long chain, so the processor needs several
// groups of one pass in sight.
constexpr Index kRunColumns = 8 * kLargestGroup;

// Writes one term of so many groups, from `column` on. If another term follows, `values` become what is left over.
HWY_INLINE void quantize_run(const StripLayout& layout, float* values, Index column, Index groups, bool is_last,
                             std::byte* term) {
  const Index group = layout.grouping.group;
  const float largest_code = layout.blocks != nullptr ? cpu::largest_input_code(layout.blocks->shape) : 127;
  const bool bounds_pairs = kBoundsSpreadPairs && layout.suits_bounded_pairs();
  float scales[kRunColumns / kSmallestGroup];
  for (Index g = 0; g < groups; ++g)
    scales[g] = largest_magnitude(values + g * group, group, bounds_pairs) / largest_code;

  auto* codes = reinterpret_cast<std::int8_t*>(term) + column;
  std::byte* beside = term + layout.depth();
  for (Index g = 0, index = column / group; g < groups; ++g, ++index) {
    const float scale = scales[g];
    const Index sum = store_codes(values + g * group, group, scale, /*middle=*/0, codes + g * group);
    if (layout.blocks != nullptr) {
      reinterpret_cast<float*>(beside)[index] = scale;
    } else {
      reinterpret_cast<InputGroup*>(beside)[index] = {scale, static_cast<std::int32_t>(-layout.grouping.middle() * sum),
                                                      scale * static_cast<float>(sum)};
    }
  }
  for (Index g = 0; !is_last && g < groups; ++g) {
    for (Index i = g * group; i < (g + 1) * group; ++i) values[i] -= scales[g] * static_cast<float>(codes[i]);
  }
}

void quantize_row(const StripLayout& layout, const float* row, std::byte* prepared) {
  const Index depth = layout.depth();
  for (Index column = 0; column < depth; column += kRunColumns) {
    HWY_ALIGN float values[kRunColumns];
    const Index count = std::min(kRunColumns, depth - column);
    const Index given = std::min(count, layout.inputs - column);
    if (layout.spread) {
      spread_row(row + column, given, 1, values);
    } else {
      std::copy_n(row + column, given, values);
    }
    std::fill(values + round_up(given, layout.spread ? kSpreadWidth : 1), values + count, 0.0F);
    for (Index at = 0; at < layout.row_bytes(); at += layout.term_bytes())
      quantize_run(layout, values, column, count / layout.grouping.group, /*is_last=*/at > 0 || !layout.two_terms,
                   prepared + at);
  }
  for (Index at = 0; layout.blocks != nullptr && at < layout.row_bytes(); at += layout.term_bytes())
    cpu::add_block_sums(layout, prepared + at);
  if (layout.interleaved) interleave(reinterpret_cast<std::int8_t*>(prepared), depth);
}

template <Precision Form, bool ForAmx = false>
void prepare_floats(const float* row, Index inputs, std::byte* prepared) {
  for (Index k = 0; k < inputs; k += 2 * kLanes)
    store_tile_inputs<Form, ForAmx>(load(row + k, inputs - k), load(row + k + kLanes, inputs - k - kLanes), k,
                                    prepared);
}

void prepare_row(const StripLayout& layout, const float* row, std::byte* prepared) {
  const Index inputs = layout.inputs;
  if (layout.quantized()) return quantize_row(layout, row, prepared);
  if constexpr (kHandsOnToAmx) {
    if (amx::takes(layout, 1)) return prepare_floats<Precision::kBf16, true>(row, inputs, prepared);
  }
  if (layout.precision == Precision::kBf16 && kBf16Inputs)
    return prepare_floats<Precision::kBf16>(row, inputs, prepared);
  for (Index k = 0; k < inputs; k += kLanes)
    hn::StoreU(load(row + k, inputs - k), kF32, reinterpret_cast<float*>(prepared) + k);
}

void multiply_in_form(Precision precision, const Tile& tile, Index rows) {
  if (precision == Precision::kInt4) return multiply_strip<Precision::kInt4>(tile, rows);
  if (precision == Precision::kInt8) return multiply_strip<Precision::kInt8>(tile, rows);
  if (precision == Precision::kBf16) return multiply_strip<Precision::kBf16>(tile, rows);
  multiply_strip<Precision::kF32>(tile, rows);
}

void multiply_terms(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
                    Index strip_count, float* sums, Index sum_stride, std::span<const std::byte> upcoming) {
  if (layout.blocks != nullptr)
    return cpu::multiply_blocks(layout, prepared, rows, strips, strip_count, sums, sum_stride, upcoming);
  if constexpr (kHandsOnToAmx) {
    if (amx::takes(layout, rows)) return amx::multiply(layout, prepared, rows, strips, strip_count, sums, sum_stride);
  }
  Tile tile{
      prepared,           layout.term_bytes(),         strips, layout.depth(), sums, sum_stride, false, layout.grouping,
      layout.wide_scales, layout.suits_bounded_pairs()};
  const Index strip_bytes = layout.strip_bytes();
  const Index tiles = rows / kTileRows;
  const auto share_of = [&](Index bytes) {
    return layout.quantized() && tiles > 0 ? round_up(ceil_div(bytes, tiles * layout.groups()), 64) : 0;
  };
  // A tile or two keep pace with their own prefetching.
  const Index share = tiles > 2 ? share_of(strip_bytes) : 0;
  for (Index strip = 0; strip < strip_count; ++strip, tile.strip += strip_bytes, tile.sums += kStripWidth) {
    const bool is_last = strip + 1 == strip_count;
    tile.upcoming = is_last ? upcoming.data() : tile.strip + strip_bytes;
    tile.upcoming_per_group = is_last ? share_of(std::ssize(upcoming)) : share;
    tile.upcoming_per_tile = tile.upcoming_per_group * layout.groups();
    multiply_in_form(layout.precision, tile, rows);
  }
}

// The two terms of a row pass for two rows, whose sums are then added.
void multiply(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
              Index strip_count, float* sums, Index sum_stride, std::span<const std::byte> upcoming) {
  if (const auto* faster = with_dot_products())
    return faster->multiply(layout, prepared, rows, strips, strip_count, sums, sum_stride, upcoming);
  if (!layout.two_terms) return multiply_terms(layout, prepared, rows, strips, strip_count, sums, sum_stride, upcoming);
  constexpr Index kRowsAtOnce = 32;
  constexpr Index kWidthAtOnce = kMostStreams * kStripWidth;
  HWY_ALIGN float terms[2 * kRowsAtOnce][kWidthAtOnce];
  for (Index column = 0; column < strip_count * kStripWidth; column += kWidthAtOnce) {
    const Index width = std::min(kWidthAtOnce, strip_count * kStripWidth - column);
    for (Index first = 0; first < rows; first += kRowsAtOnce) {
      const Index count = std::min(kRowsAtOnce, rows - first);
      multiply_terms(layout, prepared + first * layout.row_bytes(), 2 * count,
                     strips + column / kStripWidth * layout.strip_bytes(), width / kStripWidth, terms[0], kWidthAtOnce,
                     {});
      for (Index r = 0; r < count; ++r) {
        for (Index i = 0; i < width; ++i)
          sums[(first + r) * sum_stride + column + i] = terms[2 * r][i] + terms[2 * r + 1][i];
      }
    }
  }
}

const char* instruction_set() {
  if (kHandsOnToAmx && amx::is_used()) return "AMX";
  if (const auto* faster = with_dot_products()) return faster->instruction_set;
  return hwy::TargetName(HWY_TARGET);
}

}  // namespace
}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE && !defined(GLOAM_DOT_PRODUCTS)
namespace gloam::cpu {

HWY_EXPORT(spread_row);
HWY_EXPORT(prepare_row);
HWY_EXPORT(multiply);
HWY_EXPORT(instruction_set);

void spread_row(const float* row, Index count, float factor, float* out) {
  HWY_DYNAMIC_DISPATCH(spread_row)(row, count, factor, out);
}

void prepare_row(const StripLayout& layout, const float* row, std::byte* prepared) {
  HWY_DYNAMIC_DISPATCH(prepare_row)(layout, row, prepared);
}

void multiply(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
              Index strip_count, float* sums, Index sum_stride, std::span<const std::byte> upcoming) {
  HWY_DYNAMIC_DISPATCH(multiply)(layout, prepared, rows, strips, strip_count, sums, sum_stride, upcoming);
}

const char* instruction_set() { return HWY_DYNAMIC_DISPATCH(instruction_set)(); }

}  // namespace gloam::cpu
#endif
