// The cuda back end.
//
// The same run gives the same bits. Unlike on the cpu back end, a sequence's rounding can depend on its batch and on
// the way its rows were split into runs, since the count of rows chooses the kernels.
#pragma once

#include "backends/cpu/experts/expert_cache.h"
#include "backends/cuda/module/device.h"
#include "base/thread_pool.h"
#include "graph/graph.h"
#include "graph/program.h"

namespace gloam::cuda {

// What the programs of one model share. It must outlive them, as must their graphs. One thread at a time may use them.
struct Machine {
  Precision precision;
  Device& device;
  ThreadPool& pool;  // It prepares weights, and runs experts.
  cpu::ExpertCache& experts;
};

// Weights that `sibling`, an earlier program of this back end, holds are borrowed from it.
std::unique_ptr<Program> compile(const Graph& graph, const Machine& machine, Watcher& watcher,
                                 const Program* sibling = nullptr);

// The device's memory that a graph's matrices take, worked out without reading them.
Index matrix_bytes(const Graph& graph, Precision precision, Device& device, const Graph* sibling = nullptr);

}  // namespace gloam::cuda
