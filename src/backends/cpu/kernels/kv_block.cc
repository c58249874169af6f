#include "backends/cpu/kernels/kv_block.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/kernels/amx.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/kv_block.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/fixed_point-inl.h"
#include "backends/cpu/kernels/int8_attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {
namespace {

// The two forms of 16 bits. Each turns two vectors into pairs of neighbours, or one into the upper halves of its lanes.
struct AsBf16 {
  static HWY_INLINE Words pairs(Floats first, Floats second) {
    return hn::BitCast(kU32, hn::OrderedDemote2To(kBf16, first, second));
  }
  static HWY_INLINE Words upper_halves(Floats values) { return rounded_to_bf16(values); }
};

struct AsFixedPoint {
  float scale;

  HWY_INLINE Words pairs(Floats first, Floats second) const { return fixed_point::paired_codes(first, second, scale); }
  HWY_INLINE Words upper_halves(Floats values) const {
    return hn::BitCast(kU32, hn::ShiftLeft<16>(fixed_point::codes_of(values, scale)));
  }
};

struct AsF32 {};

template <class Form>
constexpr Index kPerWord = std::is_same_v<Form, AsF32> ? 1 : 2;

template <class Form>
HWY_INLINE void store_key(const BlockLayout& layout, Form form, const float* key, Index slot, std::byte* block) {
  const Index size = layout.head_size;
  auto* lane =
      reinterpret_cast<std::uint32_t*>(block + slot / kStripWidth * layout.key_strip_bytes()) + slot % kStripWidth;
  for (Index c = 0; c < size; c += 2 * kLanes) {
    const Floats first = load(key + c, size - c);
    const Floats second = load(key + c + kLanes, size - c - kLanes);
    std::uint32_t words[2 * kLanes];
    if constexpr (kPerWord<Form> == 1) {
      hn::StoreU(hn::BitCast(kU32, first), kU32, words);
      hn::StoreU(hn::BitCast(kU32, second), kU32, words + kLanes);
    } else {
      hn::StoreU(form.pairs(first, second), kU32, words);
    }
    for (Index i = 0; i < 2 * kLanes / kPerWord<Form>; ++i) lane[(c / kPerWord<Form> + i) * kStripWidth] = words[i];
  }
}

template <class Form>
HWY_INLINE void store_value(const BlockLayout& layout, Form form, const float* value, Index slot, std::byte* block) {
  for (Index c = 0; c < layout.value_size; c += kLanes) {
    std::byte* strip = block + layout.values_offset() + c / kStripWidth * layout.value_strip_bytes();
    auto* lanes = reinterpret_cast<std::uint32_t*>(strip + slot / kPerWord<Form> * kStripStepBytes) + c % kStripWidth;
    const Floats channels = load(value + c, layout.value_size - c);
    if constexpr (kPerWord<Form> == 1) {
      hn::StoreU(hn::BitCast(kU32, channels), kU32, lanes);
    } else if (slot % 2 == 0) {
      hn::StoreU(hn::ShiftRight<16>(form.upper_halves(channels)), kU32, lanes);
    } else {
      hn::StoreU(hn::OrAnd(form.upper_halves(channels), hn::LoadU(kU32, lanes), hn::Set(kU32, 0xFFFF)), kU32, lanes);
    }
  }
}

// Chooses the scale of a key or a value, and keeps it among `scales`.
HWY_INLINE AsFixedPoint scaled(const BlockLayout& layout, const float* values, std::byte* scales, Index slot) {
  return {reinterpret_cast<float*>(scales)[slot] = fixed_point::euclidean_scale(values, layout.value_size)};
}

void store_keys(const BlockLayout& layout, const float* keys, const float* values, Index stride, Index first_slot,
                Index count, std::byte* block) {
  const bool is_int8 = int8_attention::kIsFaster && layout.precision == Precision::kInt8;
  constexpr Index kRowsAhead = 8;
  // Unused slots and channels are multiplied by zero, which is harmless only if they hold numbers.
  const bool fills_block = count == kBlockKeys && layout.head_size == layout.channels();
  if (first_slot == 0 && !fills_block) std::memset(block, 0, layout.block_bytes());
  for (Index at = 0; fills_block && at < layout.block_bytes(); at += 64) __builtin_prefetch(block + at, 1);
  for (Index i = 0; i < count; ++i) {
    const float* key = keys + i * stride;
    const float* value = values + i * stride;
    const Index slot = first_slot + i;
    if (i + kRowsAhead < count) {
      prefetch_row(key + kRowsAhead * stride, layout.head_size);
      prefetch_row(value + kRowsAhead * stride, layout.value_size);
    }
    const auto store_as = [&](auto key_form, auto value_form) {
      store_key(layout, key_form, key, slot, block);
      store_value(layout, value_form, value, slot, block);
    };
    if (is_int8) {
      int8_attention::store_key(key, layout.head_size, slot % kStripWidth,
                                block + slot / kStripWidth * layout.key_strip_bytes());
    } else if (layout.precision == Precision::kF32) {
      store_as(AsF32(), AsF32());
    } else if (layout.is_fixed) {
      store_as(scaled(layout, key, block + layout.key_scales_offset(), slot),
               scaled(layout, value, block + layout.value_scales_offset(), slot));
    } else {
      store_as(AsBf16(), AsBf16());
    }
  }
  for (Index c = 0; is_int8 && c < layout.value_size; c += kLanes) {
    int8_attention::store_values(values + c, stride, count, c % kStripWidth,
                                 block + layout.values_offset() + c / kStripWidth * layout.value_strip_bytes());
  }
}

void store_key_row(const BlockLayout& layout, const float* key, Index slot, std::byte* page) {
  std::byte* row = page + slot * layout.key_bytes();
  std::memset(row, 0, layout.key_bytes());
  if (layout.precision == Precision::kF32) {
    std::copy_n(key, layout.head_size, reinterpret_cast<float*>(row));
    return;
  }
  const Index fixed = layout.is_fixed ? layout.value_size : 0;
  if (fixed > 0)
    fixed_point::encode(key, fixed, scaled(layout, key, page + layout.row_scales_offset(), slot).scale, row);
  std::transform(key + fixed, key + layout.head_size, reinterpret_cast<Bf16*>(row) + fixed, to_bf16);
}

bool fixed_point_is_faster() { return fixed_point::kIsFaster; }
bool int8_is_faster() { return int8_attention::kIsFaster && !(kHandsOnToAmx && amx::is_used()); }

}  // namespace
}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gloam::cpu {

HWY_EXPORT(fixed_point_is_faster);
HWY_EXPORT(int8_is_faster);
HWY_EXPORT(store_keys);
HWY_EXPORT(store_key_row);

BlockLayout fixed_where_faster(BlockLayout layout) {
  layout.is_fixed = layout.precision == Precision::kBf16 && layout.value_size % kStripWidth == 0 &&
                    HWY_DYNAMIC_DISPATCH(fixed_point_is_faster)();
  return layout;
}

BlockLayout int8_where_faster(BlockLayout layout) {
  const bool fits = layout.head_size % kStripWidth == 0 && layout.head_size <= kLargestInt8Head;
  if (!fits || !HWY_DYNAMIC_DISPATCH(int8_is_faster)()) return fixed_where_faster(layout);
  layout.precision = Precision::kInt8;
  return layout;
}

void store_keys(const BlockLayout& layout, const float* keys, const float* values, Index stride, Index first_slot,
                Index count, std::byte* block) {
  HWY_DYNAMIC_DISPATCH(store_keys)(layout, keys, values, stride, first_slot, count, block);
}

void store_key_row(const BlockLayout& layout, const float* key, Index slot, std::byte* page) {
  HWY_DYNAMIC_DISPATCH(store_key_row)(layout, key, slot, page);
}

}  // namespace gloam::cpu
#endif
