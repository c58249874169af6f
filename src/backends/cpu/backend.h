// The cpu back end.
//
// On one machine, a sequence's result is the same to the bit whatever the thread count, the other sequences in its
// batch, and the way its rows were split into runs.
#pragma once

#include <memory>

#include "backends/cpu/packed_weights.h"
#include "graph/program.h"

namespace gloam::cpu {

// The graph and the pool must outlive the program.
std::unique_ptr<Program> compile(const Graph& graph, Precision precision, const PackedCache& cache, ThreadPool& pool,
                                 Watcher& watcher);

struct MemoryNeed {
  Index weights = 0;
  Index working = 0;             // For one run.
  Index cache_per_position = 0;  // For each sequence.
  Index cache_per_sequence = 0;  // Write-once keys.
};

// What compiling and running the graph would take, with these rows for its inputs.
MemoryNeed memory_need(const Graph& graph, Precision precision, std::array<Index, 2> input_rows);

}  // namespace gloam::cpu
