// Experts as strips: one at a time, for those that are used often, or all of a graph's in one mapped file.
#pragma once

#include <map>

#include "backends/cpu/kernels/strip.h"
#include "backends/experts/expert_cache.h"
#include "backends/packed_file.h"
#include "graph/graph.h"

namespace gloam::cpu {

// An expert's gate, up and down, whose strips lie one after another.
struct ExpertLayout {
  ExpertLayout(const Expert& expert, std::optional<Precision> asked);

  Index bytes() const { return offsets[3]; }

  std::array<StripLayout, 3> strips;
  std::array<Index, 4> offsets{};
  bool repacks_quickly = true;
};

void pack_expert(const Expert& expert, const ExpertLayout& layout, const ExpertBytes& stored, std::byte* packed,
                 ThreadPool& pool);

// If other work runs short of memory, they are let go, and streamed from then on. No result changes by that.
class ResidentExperts : Reclaimable {
 public:
  // Holds none until it is loaded. The graph must outlive it.
  ResidentExperts(const Graph& graph, std::optional<Precision> asked) : graph_(graph), asked_(asked) {}

  void load(const WeightSource& source, ThreadPool& pool, Watcher& watcher);

  bool is_held() const { return memory_.size() > 0; }
  const std::byte* strips_of(const Expert& expert) const { return memory_.data() + offsets_.at(&expert); }

 private:
  bool reclaim() override;

  const Graph& graph_;
  std::optional<Precision> asked_;
  std::map<const Expert*, Index> offsets_;
  Pages memory_;
};

}  // namespace gloam::cpu
