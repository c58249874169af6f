// Runs a graph's experts alone, for a back end that has the rest of the graph on a GPU.
#pragma once

#include "backends/backend.h"
#include "backends/experts/expert_cache.h"

namespace gloam::cpu {

// Null if the graph has none. The pool and the cache must outlive it.
std::unique_ptr<ExpertRunner> make_expert_runner(const Compilation& compilation, ThreadPool& pool, ExpertCache& cache,
                                                 Watcher& watcher);

}  // namespace gloam::cpu
