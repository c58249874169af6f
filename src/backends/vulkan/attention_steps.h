// The operations that put keys into pages: attention, latent attention, and the indexer that selects for it.
#pragma once

#include "backends/paged_cache.h"
#include "backends/vulkan/frame.h"

namespace gloam::vulkan {

bool keeps_keys(const Node& node);

// What the cache holds for one head at one position: a key and then a value, a latent and then a rotated key, or the
// indexer's key alone.
struct KeyLayout {
  KeyLayout(const Graph& graph, const Node& node, Precision precision);

  Index quads() const { return ceil_div(second_at + second_size, 4); }
  Index entry_bytes() const { return quads() * (is_f32 ? 16 : 8); }
  Index position_bytes() const { return heads * entry_bytes(); }

  bool is_f32;
  int first = -1;  // The values that an entry is made from.
  int second = -1;
  Index heads = 1;
  Index size = 0;  // In channels, as are the next two.
  Index second_size = 0;
  Index second_at = 0;
};

// `index` is the operation's among those that keep keys. The node and the pool must outlive the step.
Step attention_step(const Graph& graph, const Node& node, Precision precision, Index index, PagePool& pool);

}  // namespace gloam::vulkan
