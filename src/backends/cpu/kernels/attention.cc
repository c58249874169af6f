#include "backends/cpu/kernels/attention.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "backends/cpu/kernels/amx.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/fixed_point-inl.h"
#include "backends/cpu/kernels/int8_attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {
namespace {

// Stands for minus infinity, but differences and products of it stay numbers.
constexpr float kNoScore = -1e30F;
// Weights may reach two to this power before the peak is raised. So it seldom is, and the search for it is spared.
// The exact mode takes none of this, and keeps every weight at or below one, as the references do.
template <Precision Form>
constexpr float kPeakSlack = Form == Precision::kF32 ? 0 : 8;

template <Precision Form>
constexpr bool kMayBeFixed = fixed_point::kIsFaster && Form == Precision::kBf16;

// The softmax so far of one query.
struct Running {
  float weight_sums[kLanes];  // Lane by lane, to put off the sum across them.
  float peak;                 // In powers of two. No score so far is much higher.
};

// Turns one query's scores for a block into weights, and rescales what it has gathered to the new peak.
template <Precision Form, bool OnAmx>
HWY_INLINE void weigh(float* scores, Index visible, Index keys, float scale, Running& running, float* mixed,
                      Index channels, std::byte* weights) {
  const Index slots = Form == Precision::kInt8 ? kBlockKeys : keys;
  if (visible < slots) std::fill(scores + std::max<Index>(visible, 0), scores + slots, kNoScore);
  Floats highest = all(kNoScore);
  for (Index i = 0; i < slots; i += kLanes) highest = hn::Max(highest, hn::LoadU(kF32, scores + i));

  Floats sums = hn::LoadU(kF32, running.weight_sums);
  if (!hn::AllFalse(kF32, hn::Gt(hn::Mul(highest, all(scale)), all(running.peak + kPeakSlack<Form>)))) {
    const float peak = hn::ReduceMax(kF32, highest) * scale;
    const Floats shrink = exp2_of(all(running.peak - peak));
    sums = hn::Mul(sums, shrink);
    for (Index c = 0; c < channels; c += kLanes)
      hn::StoreU(hn::Mul(hn::LoadU(kF32, mixed + c), shrink), kF32, mixed + c);
    running.peak = peak;
  }
  const Floats peak = all(running.peak);
  constexpr bool kRough = Form != Precision::kF32;
  if constexpr (Form == Precision::kInt8) {
    highest = hn::Mul(hn::MaxOfLanes(kF32, highest), all(scale));
    const Floats worth = exp2_of<kRough>(hn::Sub(highest, peak));
    sums = hn::Add(sums, int8_attention::encode_weights(scores, keys, scale, highest, worth, weights));
  } else {
    for (Index i = 0; i < keys; i += 2 * kLanes) {
      const Floats first = exp2_of<kRough>(hn::MulSub(hn::LoadU(kF32, scores + i), all(scale), peak));
      const Floats second = exp2_of<kRough>(hn::MulSub(hn::LoadU(kF32, scores + i + kLanes), all(scale), peak));
      sums = hn::Add(sums, hn::Add(first, second));
      store_tile_inputs<Form, OnAmx>(first, second, i, weights);
    }
  }
  hn::StoreU(sums, kF32, running.weight_sums);
}

template <Precision Form, bool OnAmx = false>
HWY_INLINE void prepare_query(const BlockLayout& layout, const float* query, std::byte* prepared) {
  const Index size = layout.head_size;
  if (Form == Precision::kInt8) return int8_attention::encode_query(query, size, prepared);
  for (Index c = 0; c < layout.channels(); c += 2 * kLanes) {
    store_tile_inputs<Form, OnAmx>(load(query + c, size - c), load(query + c + kLanes, size - c - kLanes), c, prepared);
  }
}

// A partial result has the weighted values, then the sum of the weights, and then the peak that they are relative to.
void merge_partial(Index channels, const float* next, float* total) {
  const float peak = std::max(total[channels + 1], next[channels + 1]);
  const Floats ours = exp2_of(all(total[channels + 1] - peak));
  const Floats theirs = exp2_of(all(next[channels + 1] - peak));
  for (Index c = 0; c < channels; c += kLanes)
    hn::StoreU(hn::MulAdd(hn::LoadU(kF32, next + c), theirs, hn::Mul(hn::LoadU(kF32, total + c), ours)), kF32,
               total + c);
  total[channels] = total[channels] * hn::GetLane(ours) + next[channels] * hn::GetLane(theirs);
  total[channels + 1] = peak;
}

void merge_spans(const BlockLayout& layout, std::span<const Query> queries, float* partials, Index stride) {
  const Index channels = layout.value_channels();
  for (const Query& query : queries) {
    for (Index span = 1; stride > 0 && span * kSpanKeys < query.visible; ++span)
      merge_partial(channels, partials + span * stride, partials);
    const Floats inverse = all(1 / partials[channels]);
    for (Index c = 0; c < layout.value_size; c += kLanes)
      store(hn::Mul(hn::LoadU(kF32, partials + c), inverse), query.out + c, layout.value_size - c);
    partials += layout.partial_floats();
  }
}

// Multiplies as amx::Registers do.
template <Precision Form>
struct Vectors {
  static constexpr Index kRows = kFloatTileRows;
  HWY_INLINE void multiply(const Tile& tile, Index rows) const {
    if constexpr (Form == Precision::kInt8) {
      int8_attention::multiply(tile, rows);
    } else {
      multiply_strip<Form>(tile, rows);
    }
  }
};

// The scores of a strip of keys in fixed point, whose rotated channels, if it has any, are bf16.
HWY_INLINE void score_fixed(const BlockLayout& layout, Tile tile, Index rows, Prefetcher& prefetcher,
                            const float* key_scales) {
  const Index fixed = layout.value_size;
  const Index rotated = std::exchange(tile.depth, fixed) - fixed;
  fixed_point::multiply</*ByKey=*/true>(tile, rows, prefetcher, key_scales);
  if (rotated == 0) return;
  multiply_strip<Precision::kBf16>(
      {tile.inputs + fixed * 4, tile.input_stride, tile.strip + fixed / 2 * kStripStepBytes, rotated, tile.sums,
       tile.sum_stride, /*accumulate=*/true},
      rows);
}

struct Block {
  const std::byte* strips;
  std::span<const std::byte> upcoming;  // What the next block will be gathered from, if that is known.
};

// The partial results for the keys from `begin` to `end`. block_at(first key) gives each block in turn.
template <Precision Form, bool OnAmx, class BlockAt>
void attend_between(const BlockLayout& layout, std::span<const Query> queries, const std::byte* prepared,
                    const BlockAt& block_at, Index begin, Index end, float* mixed) {
  const Index channels = layout.value_channels();
  const Index stride = layout.partial_floats();
  const Index count = std::ssize(queries);
  const float scale = std::numbers::log2e_v<float> * layout.scale;
  const Index query_bytes = layout.channels() * 4;
  const bool is_fixed = kMayBeFixed<Form> && layout.is_fixed;
  std::conditional_t<OnAmx, amx::Registers, Vectors<Form>> multiplier;
  constexpr Index kRows = decltype(multiplier)::kRows;
  HWY_ALIGN float scores[kRows][kBlockKeys];
  HWY_ALIGN std::byte weights[kRows][kBlockKeys * (OnAmx ? 2 : 4)];
  Running running[kMaxQueries];
  std::fill_n(mixed, count * stride, 0.0F);
  std::fill_n(running, count, Running{{}, kNoScore});

  for (Index start = begin; start < std::min(end, queries.back().visible); start += kBlockKeys) {
    const auto [block, upcoming] = block_at(start);
    const Index passes = ceil_div(count, kRows) * (kBlockKeys + channels) / kStripWidth * fixed_point::kPasses;
    Prefetcher prefetcher{upcoming.data(), round_up(ceil_div(std::ssize(upcoming), passes), 64)};
    const auto* key_scales = reinterpret_cast<const float*>(block + layout.key_scales_offset());
    const auto* value_scales = reinterpret_cast<const float*>(block + layout.value_scales_offset());
    for (Index first = 0; first < count; first += kRows) {
      const Index rows = std::min(kRows, count - first);
      const Index visible = queries[first + rows - 1].visible - start;
      if (visible <= 0) continue;
      const Index keys = std::min(kBlockKeys, round_up(visible, kStripWidth));
      for (Index key = 0; key < keys; key += kStripWidth) {
        const std::byte* strip = block + key / kStripWidth * layout.key_strip_bytes();
        const Tile tile{
            prepared + first * query_bytes, query_bytes, strip, layout.channels(), &scores[0][key], kBlockKeys};
        if (is_fixed) {
          score_fixed(layout, tile, rows, prefetcher, key_scales + key);
        } else {
          prefetcher.fetch_some();
          multiplier.multiply(tile, rows);
        }
      }
      for (Index r = 0; r < rows; ++r) {
        const Index q = first + r;
        weigh<Form, OnAmx>(scores[r], queries[q].visible - start, keys, scale, running[q], mixed + q * stride, channels,
                           weights[r]);
      }
      for (Index r = 0; is_fixed && r < rows; ++r) fixed_point::encode_weights(weights[r], keys, value_scales);
      for (Index c = 0; c < channels; c += kStripWidth) {
        const std::byte* strip = block + layout.values_offset() + c / kStripWidth * layout.value_strip_bytes();
        const Tile tile{weights[0], sizeof weights[0], strip, keys, mixed + first * stride + c, stride, true};
        if (is_fixed) {
          fixed_point::multiply</*ByKey=*/false>(tile, rows, prefetcher);
        } else {
          prefetcher.fetch_some();
          multiplier.multiply(tile, rows);
        }
      }
    }
  }

  for (Index q = 0; q < count; ++q) {
    mixed[q * stride + channels] = hn::ReduceSum(kF32, hn::LoadU(kF32, running[q].weight_sums));
    mixed[q * stride + channels + 1] = running[q].peak;
  }
}

template <Precision Form, bool OnAmx = false, class BlockAt>
void attend_as(const BlockLayout& layout, std::span<const Query> queries, const BlockAt& block_at, std::byte* scratch,
               OneSpan only) {
  if constexpr (kHandsOnToAmx && Form == Precision::kBf16 && !OnAmx) {
    if (amx::is_used()) return attend_as<Form, true>(layout, queries, block_at, scratch, only);
  }
  const Index query_bytes = layout.channels() * 4;
  const Index stride = layout.partial_floats();
  auto* totals = reinterpret_cast<float*>(scratch + kMaxQueries * query_bytes);
  float* partials = totals + kMaxQueries * stride;
  for (const Query& query : queries) prefetch_row(query.values, layout.head_size);
  for (Index q = 0; q < std::ssize(queries); ++q) {
    prepare_query<Form, OnAmx>(layout, queries[q].values, scratch + q * query_bytes);
    if (kMayBeFixed<Form> && layout.is_fixed) fixed_point::encode_query(scratch + q * query_bytes, layout.value_size);
  }

  const Index step = layout.has_spans ? kSpanKeys : queries.back().visible;
  const auto attend_from = [&](Index begin, float* out) {
    attend_between<Form, OnAmx>(layout, queries, scratch, block_at, begin, begin + step, out);
  };
  if (only.partials != nullptr) return attend_from(only.index * step, only.partials);
  for (Index begin = 0; begin < queries.back().visible; begin += step) {
    attend_from(begin, begin == 0 ? totals : partials);
    for (Index q = 0; q < std::ssize(queries) && begin > 0; ++q) {
      if (queries[q].visible > begin)
        merge_partial(layout.value_channels(), partials + q * stride, totals + q * stride);
    }
  }
  for (const Query& query : queries) prefetch_row(query.out, layout.value_size);
  HWY_NAMESPACE::merge_spans(layout, queries, totals, /*stride=*/0);
}

void attend(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages, Index offset,
            std::byte* scratch, OneSpan only) {
  const auto block_at = [&](Index start) { return Block{pages[start / kBlockKeys] + offset}; };
  if constexpr (int8_attention::kIsFaster) {
    if (layout.precision == Precision::kInt8)
      return attend_as<Precision::kInt8>(layout, queries, block_at, scratch, only);
  }
  if (layout.precision == Precision::kF32) return attend_as<Precision::kF32>(layout, queries, block_at, scratch, only);
  attend_as<Precision::kBf16>(layout, queries, block_at, scratch, only);
}

// Puts a vector's worth of rows into a block, from slot `key` on.
void gather_rows(const BlockLayout& layout, const std::byte* const* rows, Index key, std::byte* block) {
  const auto put = [](Words words, std::byte* target) {
    hn::StoreU(words, kU32, reinterpret_cast<std::uint32_t*>(target));
  };
  std::byte* out = block + key / kStripWidth * layout.key_strip_bytes() + key % kStripWidth * 4;
  // Reading rows side by side hides from the processor that the next ones follow them.
  const bool are_in_turn = rows[kLanes - 1] == rows[0] + (kLanes - 1) * layout.key_bytes();
  for (Index at = 0, end = layout.key_bytes(); at < end; at += 16) {
    for (Index line = 0; are_in_turn && line < 16 * kLanes; line += 64)
      __builtin_prefetch(rows[kLanes - 1] + end + at * kLanes + line);
    Words words[4];
    load_transposed([&](Index r) { return rows[r] + at; }, words);
    for (const Words word : words) put(word, std::exchange(out, out + kStripStepBytes));
  }
  const Index keys_per_step = 4 / layout.element_bytes();
  const Index channels = layout.value_channels();
  const Index strip_bytes = layout.value_strip_bytes();
  const auto halves = [](const std::byte* row, Index c) {
    return hn::PromoteTo(
        kU32, hn::LoadU(hn::Rebind<std::uint16_t, decltype(kU32)>(), reinterpret_cast<const std::uint16_t*>(row) + c));
  };
  for (Index r = 0; r < kLanes; r += keys_per_step) {
    const std::byte* first = rows[r];
    const std::byte* second = rows[r + keys_per_step - 1];
    out = block + layout.values_offset() + (key + r) / keys_per_step * kStripStepBytes;
    for (Index strip = 0; strip < channels; strip += kStripWidth, out += strip_bytes) {
      for (Index lane = 0; lane < kStripWidth; lane += kLanes) {
        const Index c = strip + lane;
        put(keys_per_step == 1 ? hn::LoadU(kU32, reinterpret_cast<const std::uint32_t*>(first) + c)
                               : hn::Or(halves(first, c), hn::ShiftLeft<16>(halves(second, c))),
            out + lane * 4);
      }
    }
  }
}

void attend_gathered(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages,
                     const float* positions, std::byte* scratch, OneSpan only) {
  std::byte* block = scratch + scratch_bytes(layout);
  auto* key_scales = reinterpret_cast<float*>(block + layout.key_scales_offset());
  auto* value_scales = reinterpret_cast<float*>(block + layout.value_scales_offset());
  const Index visible = queries.back().visible;
  const auto block_at = [&](Index start) {
    for (Index key = 0; key < std::min(kBlockKeys, round_up(visible - start, kStripWidth)); key += kLanes) {
      const std::byte* rows[kLanes];
      for (Index r = 0; r < kLanes; ++r) {
        // Spare slots get no weight, but must hold numbers.
        const Index index = std::min(start + key + r, visible - 1);
        const Index position = positions != nullptr ? static_cast<Index>(positions[index]) : index;
        const std::byte* page = pages[position / kBlockKeys];
        rows[r] = page + position % kBlockKeys * layout.key_bytes();
        if (!layout.is_fixed) continue;
        const auto* scales = reinterpret_cast<const float*>(page + layout.row_scales_offset());
        key_scales[key + r] = value_scales[key + r] = scales[position % kBlockKeys];
      }
      gather_rows(layout, rows, key, block);
    }
    if (positions != nullptr || start + kBlockKeys >= visible) return Block{block};
    return Block{block, std::span<const std::byte>(pages[start / kBlockKeys + 1], layout.page_of_rows_bytes())};
  };
  if (layout.precision == Precision::kF32) return attend_as<Precision::kF32>(layout, queries, block_at, scratch, only);
  attend_as<Precision::kBf16>(layout, queries, block_at, scratch, only);
}

template <Precision Form>
void score_keys_as(const BlockLayout& layout, const float* queries, std::span<const float> head_weights,
                   std::byte* const* pages, Index count, float* scores, std::byte* scratch) {
  const Index heads = std::ssize(head_weights);
  const Index query_bytes = layout.channels() * 4;
  const float scale = layout.scale / std::sqrt(static_cast<float>(heads));
  for (Index head = 0; head < heads; ++head)
    prepare_query<Form>(layout, queries + head * layout.head_size, scratch + head * query_bytes);
  std::fill_n(scores, round_up(count, kStripWidth), 0.0F);
  for (Index key = 0; key < count; key += kStripWidth) {
    const std::byte* strip = pages[key / kBlockKeys] + key % kBlockKeys * layout.key_bytes();
    for (Index first = 0; first < heads; first += kFloatTileRows) {
      HWY_ALIGN float products[kFloatTileRows][kStripWidth];
      const Index rows = std::min<Index>(kFloatTileRows, heads - first);
      multiply_strip<Form>(
          {scratch + first * query_bytes, query_bytes, strip, layout.channels(), products[0], kStripWidth}, rows);
      for (Index i = 0; i < kStripWidth; i += kLanes) {
        Floats sum = hn::LoadU(kF32, scores + key + i);
        for (Index r = 0; r < rows; ++r)
          sum = hn::MulAdd(hn::ZeroIfNegative(hn::LoadU(kF32, products[r] + i)), all(head_weights[first + r] * scale),
                           sum);
        hn::StoreU(sum, kF32, scores + key + i);
      }
    }
  }
}

void score_keys(const BlockLayout& layout, const float* queries, std::span<const float> head_weights,
                std::byte* const* pages, Index count, float* scores, std::byte* scratch) {
  const auto score =
      layout.precision == Precision::kF32 ? score_keys_as<Precision::kF32> : score_keys_as<Precision::kBf16>;
  score(layout, queries, head_weights, pages, count, scores, scratch);
}

}  // namespace
}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gloam::cpu {

HWY_EXPORT(attend);
HWY_EXPORT(merge_spans);
HWY_EXPORT(attend_gathered);
HWY_EXPORT(score_keys);

void attend(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages, Index offset,
            std::byte* scratch, OneSpan only) {
  HWY_DYNAMIC_DISPATCH(attend)(layout, queries, pages, offset, scratch, only);
}

void merge_spans(const BlockLayout& layout, std::span<const Query> queries, float* partials, Index stride) {
  HWY_DYNAMIC_DISPATCH(merge_spans)(layout, queries, partials, stride);
}

void attend_gathered(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages,
                     const float* positions, std::byte* scratch, OneSpan only) {
  HWY_DYNAMIC_DISPATCH(attend_gathered)(layout, queries, pages, positions, scratch, only);
}

void score_keys(const BlockLayout& layout, const float* queries, std::span<const float> head_weights,
                std::byte* const* pages, Index count, float* scores, std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(score_keys)(layout, queries, head_weights, pages, count, scores, scratch);
}

}  // namespace gloam::cpu
#endif
