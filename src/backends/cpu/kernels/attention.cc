#include "backends/cpu/kernels/attention.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {
namespace {

// Stands for minus infinity, but differences and products of it stay numbers.
constexpr float kNoScore = -1e30F;

template <Precision Form>
void store_key(const BlockLayout& layout, const float* key, const float* value, Index slot, std::byte* block) {
  const Index size = layout.head_size;
  auto* key_lane =
      reinterpret_cast<std::uint32_t*>(block + slot / kStripWidth * layout.key_strip_bytes()) + slot % kStripWidth;
  constexpr Index kPerWord = Form == Precision::kF32 ? 1 : 2;
  for (Index c = 0; c < size; c += 2 * kLanes) {
    const Floats first = load(key + c, size - c);
    const Floats second = load(key + c + kLanes, size - c - kLanes);
    std::uint32_t words[2 * kLanes];
    if constexpr (Form == Precision::kF32) {
      hn::StoreU(hn::BitCast(kU32, first), kU32, words);
      hn::StoreU(hn::BitCast(kU32, second), kU32, words + kLanes);
    } else {
      hn::StoreU(hn::BitCast(kU32, hn::OrderedDemote2To(kBf16, first, second)), kU32, words);
    }
    for (Index i = 0; i < 2 * kLanes / kPerWord; ++i) key_lane[(c / kPerWord + i) * kStripWidth] = words[i];
  }

  for (Index c = 0; c < size; c += kLanes) {
    std::byte* strip = block + layout.values_offset() + c / kStripWidth * layout.value_strip_bytes();
    auto* lanes = reinterpret_cast<std::uint32_t*>(strip + slot / kPerWord * kStripStepBytes) + c % kStripWidth;
    const Floats channels = load(value + c, size - c);
    if constexpr (Form == Precision::kF32) {
      hn::StoreU(hn::BitCast(kU32, channels), kU32, lanes);
    } else if (slot % 2 == 0) {
      hn::StoreU(hn::ShiftRight<16>(rounded_to_bf16(channels)), kU32, lanes);
    } else {
      hn::StoreU(hn::OrAnd(rounded_to_bf16(channels), hn::LoadU(kU32, lanes), hn::Set(kU32, 0xFFFF)), kU32, lanes);
    }
  }
}

void store_keys(const BlockLayout& layout, const float* keys, const float* values, Index stride, Index first_slot,
                Index count, std::byte* block) {
  // Unused slots and channels are multiplied by zero, which is harmless only if they hold numbers.
  const bool fills_block = count == kBlockKeys && layout.head_size == layout.channels();
  if (first_slot == 0 && !fills_block) std::memset(block, 0, layout.block_bytes());
  const auto store_one = layout.precision == Precision::kF32 ? store_key<Precision::kF32> : store_key<Precision::kBf16>;
  for (Index i = 0; i < count; ++i) store_one(layout, keys + i * stride, values + i * stride, first_slot + i, block);
}

// The softmax so far of one query.
struct Running {
  float weight_sums[kLanes];  // Lane by lane, to put off the sum across them.
  float peak;                 // The highest score yet, in powers of two.
};

// Turns one query's scores for a block into weights, and rescales what it has gathered to the new peak.
template <Precision Form>
HWY_INLINE void weigh(float* scores, Index visible, Index keys, float scale, Running& running, float* mixed,
                      Index channels, std::byte* weights) {
  std::fill(scores + std::clamp<Index>(visible, 0, keys), scores + keys, kNoScore);
  Floats highest = all(kNoScore);
  for (Index i = 0; i < keys; i += kLanes) highest = hn::Max(highest, hn::LoadU(kF32, scores + i));
  const float peak = std::max(running.peak, hn::ReduceMax(kF32, highest) * scale);

  Floats sums = hn::LoadU(kF32, running.weight_sums);
  if (peak > running.peak) {
    const Floats shrink = exp2_negative(all(running.peak - peak));
    sums = hn::Mul(sums, shrink);
    for (Index c = 0; c < channels; c += kLanes)
      hn::StoreU(hn::Mul(hn::LoadU(kF32, mixed + c), shrink), kF32, mixed + c);
    running.peak = peak;
  }
  constexpr bool kRough = Form == Precision::kBf16;
  for (Index i = 0; i < keys; i += 2 * kLanes) {
    const Floats first = exp2_negative<kRough>(hn::MulSub(hn::LoadU(kF32, scores + i), all(scale), all(peak)));
    const Floats second =
        exp2_negative<kRough>(hn::MulSub(hn::LoadU(kF32, scores + i + kLanes), all(scale), all(peak)));
    sums = hn::Add(sums, hn::Add(first, second));
    store_tile_inputs<Form>(first, second, i, weights);
  }
  hn::StoreU(sums, kF32, running.weight_sums);
}

template <Precision Form>
void attend_as(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages, Index offset,
               std::byte* scratch) {
  const Index size = layout.head_size;
  const Index channels = layout.channels();
  const Index count = std::ssize(queries);
  const float scale = std::numbers::log2e_v<float> / std::sqrt(static_cast<float>(size));
  const Index query_bytes = channels * 4;
  std::byte* prepared = scratch;                                                // [queries][channels]
  auto* mixed = reinterpret_cast<float*>(scratch + kMaxQueries * query_bytes);  // [queries][channels]
  HWY_ALIGN float scores[kTileRows][kBlockKeys];
  HWY_ALIGN std::byte weights[kTileRows][kBlockKeys * 4];
  Running running[kMaxQueries];

  std::fill_n(mixed, count * channels, 0.0F);
  for (Index q = 0; q < count; ++q) {
    running[q] = {{}, kNoScore};
    const float* query = queries[q].values;
    for (Index c = 0; c < channels; c += 2 * kLanes) {
      store_tile_inputs<Form>(load(query + c, size - c), load(query + c + kLanes, size - c - kLanes), c,
                              prepared + q * query_bytes);
    }
  }

  for (Index start = 0; start < queries.back().visible; start += kBlockKeys) {
    const std::byte* block = pages[start / kBlockKeys] + offset;
    for (Index first = 0; first < count; first += kTileRows) {
      const Index rows = std::min<Index>(kTileRows, count - first);
      const Index visible = queries[first + rows - 1].visible - start;
      if (visible <= 0) continue;
      const Index keys = std::min(kBlockKeys, round_up(visible, kStripWidth));
      for (Index key = 0; key < keys; key += kStripWidth) {
        const std::byte* strip = block + key / kStripWidth * layout.key_strip_bytes();
        multiply_strip<Form>(
            {prepared + first * query_bytes, query_bytes, strip, channels, &scores[0][key], kBlockKeys}, rows);
      }
      for (Index r = 0; r < rows; ++r) {
        const Index q = first + r;
        weigh<Form>(scores[r], queries[q].visible - start, keys, scale, running[q], mixed + q * channels, channels,
                    weights[r]);
      }
      for (Index c = 0; c < channels; c += kStripWidth) {
        const std::byte* strip = block + layout.values_offset() + c / kStripWidth * layout.value_strip_bytes();
        multiply_strip<Form>({weights[0], sizeof weights[0], strip, keys, mixed + first * channels + c, channels, true},
                             rows);
      }
    }
  }

  for (Index q = 0; q < count; ++q) {
    const Floats inverse = all(1 / hn::ReduceSum(kF32, hn::LoadU(kF32, running[q].weight_sums)));
    for (Index c = 0; c < size; c += kLanes) {
      store(hn::Mul(hn::LoadU(kF32, mixed + q * channels + c), inverse), queries[q].out + c, size - c);
    }
  }
}

void attend(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages, Index offset,
            std::byte* scratch) {
  if (layout.precision == Precision::kF32) return attend_as<Precision::kF32>(layout, queries, pages, offset, scratch);
  attend_as<Precision::kBf16>(layout, queries, pages, offset, scratch);
}

}  // namespace
}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gloam::cpu {

HWY_EXPORT(store_keys);
HWY_EXPORT(attend);

Index BlockLayout::scratch_bytes() const { return 2 * kMaxQueries * channels() * 4; }

void store_keys(const BlockLayout& layout, const float* keys, const float* values, Index stride, Index first_slot,
                Index count, std::byte* block) {
  HWY_DYNAMIC_DISPATCH(store_keys)(layout, keys, values, stride, first_slot, count, block);
}

void attend(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages, Index offset,
            std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(attend)(layout, queries, pages, offset, scratch);
}

}  // namespace gloam::cpu
#endif
