// Shares out attention among the threads: by queries where there are many, and by spans of keys too in decoding.
#pragma once

#include <array>
#include <cstdlib>

#include "backends/cpu/frame.h"
#include "backends/cpu/kernels/attention.h"

namespace gloam::cpu {

using QueryList = std::array<Query, kMaxQueries>;

// How much there is to do: so many parts, of at most so many queries, which see at most so many keys.
struct AttentionWork {
  Index parts;
  Index queries;
  Index keys;
};

// list(part, thread, queries) fills in a part's queries and returns them. attend(part, thread, queries, only) runs
// them.
template <class List, class Attend>
void run_attention(Frame& frame, const BlockLayout& layout, AttentionWork work, const List& list,
                   const Attend& attend) {
  constexpr Index kMostQueriesToSplit = 256;  // This bounds the memory of the partial results.
  constexpr Index kPartsPerThread = 4;
  constexpr Index kSpansPerTask = 4;  // Which share the preparing of their queries.
  ThreadPool& pool = frame.pool();
  const bool splits = layout.has_spans && work.keys > kSpanKeys && pool.size() > 1 &&
                      work.parts < kPartsPerThread * pool.size() && work.parts * work.queries <= kMostQueriesToSplit;
  if (!splits) {
    return pool.run(work.parts, [&](Index part, int thread) {
      QueryList queries;
      attend(part, thread, list(part, thread, queries), SomeSpans());
    });
  }
  const Index spans = ceil_div(work.keys, kSpanKeys);
  const Index stride = work.queries * layout.partial_floats();
  auto* partials = reinterpret_cast<float*>(frame.shared_scratch(work.parts * spans * stride * 4));
  const Index runs = std::min(spans, round_up(ceil_div(spans, kSpansPerTask), pool.size()));
  pool.run(work.parts * runs, [&](Index task, int thread) {
    const auto [part, run] = std::div(task, runs);
    QueryList queries;
    attend(part, thread, list(part, thread, queries),
           SomeSpans{spans * run / runs, spans * (run + 1) / runs, partials + part * spans * stride, stride});
  });
  const Index pieces = std::min(work.queries, ceil_div(pool.size(), work.parts));
  pool.run(work.parts * pieces, [&](Index task, int thread) {
    const auto [part, piece] = std::div(task, pieces);
    QueryList queries;
    const std::span<const Query> all = list(part, thread, queries);
    const Index first = std::ssize(all) * piece / pieces;
    merge_spans(layout, all.first(std::ssize(all) * (piece + 1) / pieces).subspan(first),
                partials + part * spans * stride + first * layout.partial_floats(), stride);
  });
}

}  // namespace gloam::cpu
