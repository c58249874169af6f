#include "backends/cpu/kernels/product.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/product.cc"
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

// Quantizes the `left` floats that remain of a row, or the first `grouping.group` of them.
HWY_INLINE InputGroup quantize_group(Grouping grouping, const float* values, Index left, std::int8_t* codes) {
  constexpr hn::Rebind<std::int8_t, decltype(kF32)> kQuarterI8;
  Ints largest = hn::Zero(kI32);  // As integers, so that a NaN wins and reaches the result through the scale.
  for (Index i = 0; i < grouping.group; i += kLanes) {
    largest = hn::Max(largest, hn::BitCast(kI32, hn::Abs(load(values + i, left - i))));
  }
  const float scale = std::bit_cast<float>(hn::ReduceMax(kI32, largest)) / 127;
  const Floats inverse = all(std::isnormal(scale) ? 1 / scale : 0);
  Ints sums = hn::Zero(kI32);
  for (Index i = 0; i < grouping.group; i += kLanes) {
    const Ints levels = hn::NearestInt(hn::Mul(load(values + i, left - i), inverse));
    sums = hn::Add(sums, levels);
    hn::StoreU(hn::DemoteTo(kQuarterI8, levels), kQuarterI8, codes + i);
  }
  const Index sum = hn::ReduceSum(kI32, sums);
  return {scale, static_cast<std::int32_t>(-grouping.middle() * sum), scale * static_cast<float>(sum)};
}

void prepare_row(const StripLayout& layout, const float* row, std::byte* prepared) {
  const Index inputs = layout.inputs;
  if (layout.quantized()) {
    auto* group = reinterpret_cast<InputGroup*>(prepared + layout.depth());
    for (Index k = 0; k < inputs; k += layout.grouping.group) {
      const Index left = std::min(inputs - k, layout.grouping.group);
      HWY_ALIGN float spread[kLargestDefaultGroup];
      if (layout.spread) spread_row(row + k, left, 1, spread);
      *group++ = quantize_group(layout.grouping, layout.spread ? spread : row + k,
                                layout.spread ? round_up(left, kSpreadWidth) : left,
                                reinterpret_cast<std::int8_t*>(prepared) + k);
    }
  } else if (layout.precision == Precision::kBf16 && kBf16Inputs) {
    for (Index k = 0; k < inputs; k += 2 * kLanes) {
      store_tile_inputs<Precision::kBf16>(load(row + k, inputs - k), load(row + k + kLanes, inputs - k - kLanes), k,
                                          prepared);
    }
  } else {
    for (Index k = 0; k < inputs; k += kLanes)
      hn::StoreU(load(row + k, inputs - k), kF32, reinterpret_cast<float*>(prepared) + k);
  }
}

void multiply(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
              Index strip_count, float* sums, Index sum_stride) {
  Tile tile{prepared, layout.row_bytes(), strips, layout.depth(), sums, sum_stride, false, layout.grouping};
  const Index strip_bytes = layout.strip_bytes();
  for (Index strip = 0; strip < strip_count; ++strip, tile.strip += strip_bytes, tile.sums += kStripWidth) {
    switch (layout.precision) {
      case Precision::kInt4:
        multiply_strip<Precision::kInt4>(tile, rows);
        break;
      case Precision::kInt8:
        multiply_strip<Precision::kInt8>(tile, rows);
        break;
      case Precision::kBf16:
        multiply_strip<Precision::kBf16>(tile, rows);
        break;
      default:
        multiply_strip<Precision::kF32>(tile, rows);
        break;
    }
  }
}

const char* instruction_set() { return hwy::TargetName(HWY_TARGET); }

}  // namespace
}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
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
              Index strip_count, float* sums, Index sum_stride) {
  HWY_DYNAMIC_DISPATCH(multiply)(layout, prepared, rows, strips, strip_count, sums, sum_stride);
}

const char* instruction_set() { return HWY_DYNAMIC_DISPATCH(instruction_set)(); }

}  // namespace gloam::cpu
#endif
