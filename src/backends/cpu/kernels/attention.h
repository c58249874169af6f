// Attention over keys that lie in blocks, with a running softmax, so that no full row of scores ever exists.
#pragma once

#include <cmath>
#include <cstddef>
#include <span>

#include "backends/cpu/kernels/strip.h"
#include "backends/paged_cache.h"

namespace gloam::cpu {

// The most queries in one call of attend(). They share each block while it is in the processor's cache.
inline constexpr Index kMaxQueries = 64;

// Keys that are cached are attended to in spans of this many, whose results are then merged in order. So threads can
// share the keys of one query, and the result is the same as from one thread.
inline constexpr Index kSpanKeys = 2 * kBlockKeys;

// One head's block: its keys as strips of 32 keys, then its values as strips of 32 channels. So both halves of
// attention are ordinary products.
struct BlockLayout {
  Precision precision;  // f32 or bf16.
  Index head_size;
  Index value_size = head_size;
  float scale = 1 / std::sqrt(static_cast<float>(head_size));
  bool has_spans = true;

  Index element_bytes() const { return precision == Precision::kF32 ? 4 : 2; }
  Index channels() const { return round_up(head_size, kStripWidth); }
  Index value_channels() const { return round_up(value_size, kStripWidth); }
  Index key_bytes() const { return channels() * element_bytes(); }
  Index key_strip_bytes() const { return kStripWidth * key_bytes(); }
  Index value_strip_bytes() const { return kBlockKeys * kStripWidth * element_bytes(); }
  Index values_offset() const { return kBlockKeys * key_bytes(); }
  Index block_bytes() const { return values_offset() + kBlockKeys * value_channels() * element_bytes(); }
  Index partial_floats() const { return value_channels() + 16; }  // One query's result for one span.
  Index gathering_bytes() const { return block_bytes() + key_strip_bytes(); }
  Index scratch_bytes() const;
};

struct Query {
  const float* values;  // [head size]
  float* out;           // [value size]
  Index visible;        // It attends to this many of the first keys, which is at least one.
};

// Asks for one span alone. Its results go to `partials`, one after another, for merge_spans().
struct OneSpan {
  Index index = 0;
  float* partials = nullptr;
};

// Writes `count` keys and values, `stride` floats apart, into a block from `first_slot` on. Writing slot 0 clears
// whatever the block held.
void store_keys(const BlockLayout& layout, const float* keys, const float* values, Index stride, Index first_slot,
                Index count, std::byte* block);

// The head's b-th block lies at pages[b] + offset. Queries come in order of `visible`.
void attend(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages, Index offset,
            std::byte* scratch, OneSpan only = {});

// The partials of each span lie `stride` floats after those of the one before. The first span's are overwritten.
void merge_spans(const BlockLayout& layout, std::span<const Query> queries, float* partials, Index stride);

// Writes a key as a row of key_bytes(), whose first channels are also its value.
void store_key_row(const BlockLayout& layout, const float* key, std::byte* row);

// Attends to such rows, which lie kBlockKeys to a page: those at `positions`, or the first ones if that is null.
// `scratch` needs gathering_bytes() more.
void attend_gathered(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages,
                     const float* positions, std::byte* scratch, OneSpan only = {});

// op::SelectKeys' score for the first `count` keys of some blocks without values, rounded up to a whole strip.
// `scratch` takes the queries as floats.
void score_keys(const BlockLayout& layout, const float* queries, std::span<const float> head_weights,
                std::byte* const* pages, Index count, float* scores, std::byte* scratch);

}  // namespace gloam::cpu
