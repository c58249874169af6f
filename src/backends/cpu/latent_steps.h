// Latent attention, and the selection of the keys that it attends to.
#pragma once

#include "backends/cpu/frame.h"
#include "backends/cpu/kernels/attention.h"
#include "backends/paged_cache.h"

namespace gloam::cpu {

inline bool has_latent_cache(const Node& node) {
  return std::holds_alternative<op::SelectKeys>(node.operation) ||
         std::holds_alternative<op::LatentAttention>(node.operation);
}

// What either operation keeps for each position.
Index latent_cache_bytes(const Graph& graph, const Node& node, Precision precision);

// Fills all of the node's pages with random keys, for a benchmark.
void invent_latent_keys(const Graph& graph, const Node& node, Precision precision, const KvPages& keys);

// `index` counts the graph's operations that have a cache.
Step latent_step(const Graph& graph, const Node& node, Precision precision, Index index, PagePool& pool);

}  // namespace gloam::cpu
