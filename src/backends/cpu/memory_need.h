// What compiling and running graphs would take, worked out without reading a weight.
#pragma once

#include <array>
#include <span>

#include "graph/graph.h"

namespace gloam::cpu {

struct MemoryNeed {
  Index weights = 0;
  Index working = 0;             // For one run.
  Index cache_per_position = 0;  // For each sequence.
  Index cache_per_sequence = 0;  // Write-once keys.
  Index experts = 0;             // How many stay on disk,
  Index all_experts = 0;         // their bytes,
  Index largest_expert = 0;      // and those of the one that must fit.
};

struct GraphRun {
  const Graph* graph;
  std::array<Index, 4> input_rows;
};

// Each graph may borrow weights from the one before.
MemoryNeed memory_need(std::span<const GraphRun> runs, Precision precision);

}  // namespace gloam::cpu
