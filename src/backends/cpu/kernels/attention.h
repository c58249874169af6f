// Attention over keys that lie in blocks, with a running softmax, so that no full row of scores ever exists.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>

#include "backends/cpu/kernels/kv_block.h"

namespace gloam::cpu {

// The most queries in one call of attend(). They share each block while it is in the processor's cache.
inline constexpr Index kMaxQueries = 128;

// Keys that are cached are attended to in spans of this many, whose results are then merged in order. So threads can
// share the keys of one query, and the result is the same as from one thread.
inline constexpr Index kSpanKeys = 2 * kBlockKeys;

// Where the parts of a thread's memory start, in bytes.
struct ScratchLayout {
  BlockLayout blocks;
  Index queries = 0;                                                    // [query][channels], prepared.
  Index scores = queries + kMaxQueries * blocks.query_bytes();          // [query][keys of a block]
  Index weights = scores + kMaxQueries * kBlockKeys * 4;                // Likewise.
  Index totals = weights + kMaxQueries * kBlockKeys * 4;                // [query][partial floats]
  Index partials = totals + kMaxQueries * blocks.partial_floats() * 4;  // Likewise.
  Index strip = partials + kMaxQueries * blocks.partial_floats() * 4;   // For gathering.
  Index end = strip + std::max(blocks.key_strip_bytes(), blocks.value_strip_bytes());
};

// What a thread needs to attend to blocks.
inline Index scratch_bytes(const BlockLayout& layout) { return ScratchLayout{layout}.end; }

struct Query {
  const float* values;  // [head size]
  float* out;           // [value size]
  Index visible;        // It attends to this many of the first keys, which is at least one.
};

// Asks for the spans from `first` to `end` alone. Their results are left for merge_spans().
struct SomeSpans {
  Index first = 0;
  Index end = 0;
  float* partials = nullptr;  // [span][query][partial floats]
  Index stride = 0;           // Of spans, in floats.
};

// The head's b-th block lies at pages[b] + offset. Queries come in order of `visible`.
void attend(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages, Index offset,
            std::byte* scratch, SomeSpans only = {});

// The partials of each span lie `stride` floats after those of the one before. The first span's are overwritten.
void merge_spans(const BlockLayout& layout, std::span<const Query> queries, float* partials, Index stride);

// Attends to the rows that store_key_row() wrote: those at `positions`, or the first ones if that is null.
void attend_gathered(const BlockLayout& layout, std::span<const Query> queries, std::byte* const* pages,
                     const float* positions, std::byte* scratch, SomeSpans only = {});

// op::SelectKeys' score for the first `count` keys of some blocks without values, rounded up to a whole strip.
// `scratch` takes the queries as floats.
void score_keys(const BlockLayout& layout, const float* queries, std::span<const float> head_weights,
                std::byte* const* pages, Index count, float* scores, std::byte* scratch);

}  // namespace gloam::cpu
