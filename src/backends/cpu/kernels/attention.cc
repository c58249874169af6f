#include "backends/cpu/kernels/attention.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "backends/cpu/kernels/amx.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/attention.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/row_products-inl.h"
#include "backends/cpu/kernels/strip_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {
namespace {

// Stands for minus infinity, but differences and products of it stay numbers.
constexpr float kNoScore = -1e30F;
// Weights may reach two to this power before the peak is raised. So it seldom is, and the search for it is spared.
// The exact mode takes none of this, and keeps every weight at or below one, as the references do.
template <Precision Form>
constexpr float kPeakSlack = Form == Precision::kF32 ? 0 : 8;

// The softmax so far of one query.
struct Running {
  float weight_sums[kLanes];  // Lane by lane, to put off the sum across them.
  float peak;                 // In powers of two. No score so far is much higher.
  float highest;              // Of the current block, which int8's weights are relative to.
};

// Hides the scores of a block that a query cannot see, and rescales what it has gathered if the others raise its peak.
template <Precision Form>
HWY_INLINE void follow_peak(float* scores, Index visible, Index keys, float scale, Running& running, float* mixed,
                            Index channels) {
  const Index slots = Form == Precision::kInt8 ? kBlockKeys : keys;
  if (visible < slots) std::fill(scores + std::max<Index>(visible, 0), scores + slots, kNoScore);
  Floats highest = all(kNoScore);
  for (Index i = 0; i < slots; i += kLanes) highest = hn::Max(highest, hn::LoadU(kF32, scores + i));
  if (Form == Precision::kInt8) running.highest = hn::ReduceMax(kF32, highest) * scale;
  if (hn::AllFalse(kF32, hn::Gt(hn::Mul(highest, all(scale)), all(running.peak + kPeakSlack<Form>)))) return;

  const float peak = hn::ReduceMax(kF32, highest) * scale;
  const Floats shrink = exp2_of(all(running.peak - peak));
  hn::StoreU(hn::Mul(hn::LoadU(kF32, running.weight_sums), shrink), kF32, running.weight_sums);
  for (Index c = 0; c < channels; c += kLanes) hn::StoreU(hn::Mul(hn::LoadU(kF32, mixed + c), shrink), kF32, mixed + c);
  running.peak = peak;
}

// Turns one query's scores for a block into weights.
template <Precision Form, bool OnAmx>
HWY_INLINE void weigh(const float* scores, Index keys, float scale, Running& running, std::byte* weights) {
  constexpr bool kRough = Form != Precision::kF32;
  const Floats peak = all(running.peak);
  Floats sums = hn::LoadU(kF32, running.weight_sums);
  if constexpr (Form == Precision::kInt8) {
    const Floats worth = exp2_of<kRough>(hn::Sub(all(running.highest), peak));
    sums = hn::Add(sums, int8_attention::encode_weights(scores, keys, scale, all(running.highest), worth, weights));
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

struct Scratch {
  Scratch(const ScratchLayout& at, std::byte* memory)
      : queries(memory + at.queries),
        scores(reinterpret_cast<float*>(memory + at.scores)),
        weights(memory + at.weights),
        totals(reinterpret_cast<float*>(memory + at.totals)),
        partials(reinterpret_cast<float*>(memory + at.partials)),
        strip(memory + at.strip) {}

  std::byte* queries;
  float* scores;
  std::byte* weights;
  float* totals;
  float* partials;
  std::byte* strip;
};

// The partial results for the keys from `begin` to `end`.
template <class Products>
void attend_between(const BlockLayout& layout, std::span<const Query> queries, Products& products,
                    const Scratch& scratch, Index begin, Index end, float* mixed) {
  constexpr Precision kForm = Products::kForm;
  const Index channels = layout.value_channels();
  const Index stride = layout.partial_floats();
  const Index count = std::ssize(queries);
  const float scale = std::numbers::log2e_v<float> * layout.scale;
  Running running[kMaxQueries];
  std::fill_n(mixed, count * stride, 0.0F);
  std::fill_n(running, count, Running{.peak = kNoScore});

  for (Index start = begin; start < std::min(end, queries.back().visible); start += kBlockKeys) {
    products.open(start, count);
    for (Index first = 0; first < count; first += Products::kBatch) {
      const Index batch = std::min(Products::kBatch, count - first);
      const Index visible = queries[first + batch - 1].visible - start;
      if (visible <= 0) continue;
      const Index keys = std::min(kBlockKeys, round_up(visible, kStripWidth));
      products.score(scratch.queries + first * layout.query_bytes(), batch, keys, scratch.scores);
      // Each of these passes is a long chain for one query, so the processor needs several queries of it in sight.
      for (Index r = 0, q = first; r < batch; ++r, ++q) {
        follow_peak<kForm>(scratch.scores + r * kBlockKeys, queries[q].visible - start, keys, scale, running[q],
                           mixed + q * stride, channels);
      }
      for (Index r = 0; r < batch; ++r) {
        weigh<kForm, Products::kOnAmx>(scratch.scores + r * kBlockKeys, keys, scale, running[first + r],
                                       scratch.weights + r * Products::kWeightBytes);
      }
      products.mix(scratch.weights, batch, keys, mixed + first * stride);
    }
  }

  for (Index q = 0; q < count; ++q) {
    mixed[q * stride + channels] = hn::ReduceSum(kF32, hn::LoadU(kF32, running[q].weight_sums));
    mixed[q * stride + channels + 1] = running[q].peak;
  }
}

template <class Products>
void attend_by(Products products, const BlockLayout& layout, std::span<const Query> queries, const Scratch& scratch,
               SomeSpans only) {
  const Index stride = layout.partial_floats();
  for (const Query& query : queries) prefetch_row(query.values, layout.head_size);
  for (Index q = 0; q < std::ssize(queries); ++q) {
    std::byte* prepared = scratch.queries + q * layout.query_bytes();
    prepare_query<Products::kForm, Products::kOnAmx>(layout, queries[q].values, prepared);
    if (is_fixed<Products::kForm>(layout)) fixed_point::encode_query(prepared, layout.value_size);
  }

  const Index step = layout.has_spans ? kSpanKeys : queries.back().visible;
  const auto attend_from = [&](Index begin, float* out) {
    attend_between(layout, queries, products, scratch, begin, begin + step, out);
  };
  if (only.partials != nullptr) {
    for (Index span = only.first; span < only.end; ++span) attend_from(span * step, only.partials + span * only.stride);
    return;
  }
  for (Index begin = 0; begin < queries.back().visible; begin += step) {
    attend_from(begin, begin == 0 ? scratch.totals : scratch.partials);
    for (Index q = 0; q < std::ssize(queries) && begin > 0; ++q) {
      if (queries[q].visible > begin)
        merge_partial(layout.value_channels(), scratch.partials + q * stride, scratch.totals + q * stride);
    }
  }
  for (const Query& query : queries) prefetch_row(query.out, layout.value_size);
  HWY_NAMESPACE::merge_spans(layout, queries, scratch.totals, /*stride=*/0);
}

template <Precision Form, class Blocks>
void attend_as(const BlockLayout& layout, std::span<const Query> queries, Blocks& blocks, const Scratch& scratch,
               SomeSpans only) {
  if constexpr (kHandsOnToAmx && Form == Precision::kBf16) {
    if (amx::is_used())
      return attend_by(StripProducts<Form, /*OnAmx=*/true, Blocks>(layout, blocks), layout, queries, scratch, only);
  }
  attend_by(StripProducts<Form, /*OnAmx=*/false, Blocks>(layout, blocks), layout, queries, scratch, only);
}

void attend(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages, Index offset,
            std::byte* memory, SomeSpans only) {
  const Scratch scratch({layout}, memory);
  StoredBlocks blocks(layout, pages, offset);
  if constexpr (int8_attention::kIsFaster) {
    if (layout.precision == Precision::kInt8)
      return attend_as<Precision::kInt8>(layout, queries, blocks, scratch, only);
  }
  if (layout.precision == Precision::kF32) return attend_as<Precision::kF32>(layout, queries, blocks, scratch, only);
  attend_as<Precision::kBf16>(layout, queries, blocks, scratch, only);
}

void attend_gathered(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages,
                     const float* positions, std::byte* memory, SomeSpans only) {
  const Scratch scratch({layout}, memory);
  GatheredBlocks blocks(layout, pages, positions, queries.back().visible, scratch.strip);
  if constexpr (kRowProductsAreFaster) {
    if (RowProducts::suits(layout)) return attend_by(RowProducts(layout, blocks), layout, queries, scratch, only);
  }
  if (layout.precision == Precision::kF32) return attend_as<Precision::kF32>(layout, queries, blocks, scratch, only);
  attend_as<Precision::kBf16>(layout, queries, blocks, scratch, only);
}

template <Precision Form>
void score_keys_as(const BlockLayout& layout, const float* queries, std::span<const float> head_weights,
                   std::byte* const* pages, Index count, float* scores, std::byte* scratch) {
  const Index heads = std::ssize(head_weights);
  const Index query_bytes = layout.query_bytes();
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
            std::byte* scratch, SomeSpans only) {
  HWY_DYNAMIC_DISPATCH(attend)(layout, queries, pages, offset, scratch, only);
}

void merge_spans(const BlockLayout& layout, std::span<const Query> queries, float* partials, Index stride) {
  HWY_DYNAMIC_DISPATCH(merge_spans)(layout, queries, partials, stride);
}

void attend_gathered(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages,
                     const float* positions, std::byte* scratch, SomeSpans only) {
  HWY_DYNAMIC_DISPATCH(attend_gathered)(layout, queries, pages, positions, scratch, only);
}

void score_keys(const BlockLayout& layout, const float* queries, std::span<const float> head_weights,
                std::byte* const* pages, Index count, float* scores, std::byte* scratch) {
  HWY_DYNAMIC_DISPATCH(score_keys)(layout, queries, head_weights, pages, count, scores, scratch);
}

}  // namespace gloam::cpu
#endif
