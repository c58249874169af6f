// Shares out attention among the threads: by queries where there are many, and by spans of keys too in decoding.
#pragma once

#include <array>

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
  ThreadPool& pool = frame.pool();
  const bool splits = layout.has_spans && work.keys > kSpanKeys && pool.size() > 1 &&
                      work.parts < kPartsPerThread * pool.size() && work.parts * work.queries <= kMostQueriesToSplit;
  const Index spans = splits ? ceil_div(work.keys, kSpanKeys) : 1;
  const Index stride = work.queries * layout.partial_floats();
  auto* partials = reinterpret_cast<float*>(frame.shared_scratch(splits ? work.parts * spans * stride * 4 : 0));
  pool.run(work.parts * spans, [&](Index task, int thread) {
    QueryList queries;
    attend(task / spans, thread, list(task / spans, thread, queries),
           splits ? OneSpan{task % spans, partials + task * stride} : OneSpan());
  });
  if (!splits) return;
  pool.run(work.parts, [&](Index part, int thread) {
    QueryList queries;
    merge_spans(layout, list(part, thread, queries), partials + part * spans * stride, stride);
  });
}

}  // namespace gloam::cpu
