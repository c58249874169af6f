// The cpu back end.
//
// On one machine, a sequence's result is the same to the bit whatever the thread count, the memory limit, the other
// sequences in its batch, and the way its rows were split into runs.
#pragma once

#include <memory>

#include "backends/cpu/experts/expert_cache.h"
#include "backends/cpu/packed_weights.h"
#include "graph/program.h"

namespace gloam::cpu {

// What the programs of one model share. It must outlive them, as must their graphs.
struct Machine {
  Precision precision;
  PackedCache cache;
  ThreadPool& pool;
  ExpertCache& experts;
};

// Weights that `sibling`, an earlier program of this back end, holds are borrowed from it.
std::unique_ptr<Program> compile(const Graph& graph, const Machine& machine, Watcher& watcher,
                                 const Program* sibling = nullptr);

}  // namespace gloam::cpu
