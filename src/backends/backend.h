// What every back end offers. Only runtime/ chooses one.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <span>

#include "backends/packed_file.h"
#include "graph/graph.h"
#include "graph/graph_facts.h"
#include "graph/program.h"

namespace gloam {

// In bytes, apart from the count of experts.
struct MemoryNeed {
  Index weights = 0;
  Index working = 0;             // For one run.
  Index cache_per_position = 0;  // The KV cache of each sequence grows by this much with each token,
  Index cache_per_sequence = 0;  // on top of the keys that cross-attention writes once.
  Index experts = 0;             // How many there are,
  Index all_experts = 0;         // their bytes when they are streamed,
  Index resident_experts = 0;    // and when they are all resident,
  Index largest_expert = 0;      // and those of the one that must fit.
};

struct GraphRun {
  const Graph* graph;
  Precision precision;
  std::array<Index, 4> input_rows;
  bool converts_experts = true;

  std::optional<Precision> expert_precision() const {
    return converts_experts ? std::optional(precision) : std::nullopt;
  }
  Index rows_of(int value) const;
};

struct ExpertTraffic {
  Index uses = 0;  // An expert counts once in each run of its layer.
  Index hits = 0;  // The uses that cost no read.
  Index bytes_read = 0;

  ExpertTraffic operator-(const ExpertTraffic& earlier) const {
    return {uses - earlier.uses, hits - earlier.hits, bytes_read - earlier.bytes_read};
  }
};

// What a GPU has been asked to do.
struct GpuWork {
  Index dispatches = 0;
  Index submissions = 0;
  Index bytes_read = 0;  // Inputs count once for each kernel, and weights and keys once for each pass over them.
  Index host_transfers = 0;
  Index host_bytes = 0;
  Index allocations = 0;
};

// One graph to be made into a program.
struct Compilation {
  GraphFacts facts;
  const Graph* graph = nullptr;  // It must outlive the program. Null for a package, which has the graph as a file.
  fs::path package;
  Precision precision = Precision::kF32;
  WeightSource source;
  const Program* lender = nullptr;  // An earlier program of this back end, whose weights need not be held again.
  bool converts_experts = true;     // To `precision`, where they would otherwise stay as they are stored.
  bool holds_experts = false;       // All of them, where they would otherwise be streamed.
  bool experts_on_gpu = true;       // Otherwise a GPU's back end leaves them to the host.

  std::optional<Precision> expert_precision() const {
    return converts_experts ? std::optional(precision) : std::nullopt;
  }
};

// Runs only the experts of a graph.
class ExpertRunner {
 public:
  virtual ~ExpertRunner() = default;

  // `rows` has the inputs of that node. The result lasts until the next run.
  virtual Rows run(const Node& node, Sequence rows, Watcher& watcher) = 0;
};

// One for each loaded model. It must outlive its programs, which own their values and KV caches.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual bool supports(const Operation& operation) const = 0;

  // The narrowest floats that it runs well wherever it runs at all.
  virtual Precision narrow_floats() const = 0;

  // False if the sequences of a batch run one after another.
  virtual bool runs_batches() const = 0;

  // False if its KV caches can be neither forked nor cut back, as drafting needs.
  virtual bool rewinds_caches() const { return true; }

  // False if a tracer is not shown the named values inside a graph.
  virtual bool traces_values() const { return true; }

  // What compiling and running these would take, worked out without reading a weight. Each graph may borrow weights
  // from the one before. Nothing for a back end whose memory gloam can neither foresee nor bound.
  virtual std::optional<MemoryNeed> memory_need(std::span<const GraphRun> runs) const = 0;

  virtual std::unique_ptr<Program> compile(const Compilation& compilation, Watcher& watcher) = 0;

  virtual ExpertTraffic traffic() const { return {}; }

  // Null if the graph has no experts, or this back end cannot run them for another.
  virtual std::unique_ptr<ExpertRunner> compile_experts(const Compilation& /*compilation*/, Watcher& /*watcher*/) {
    return nullptr;
  }

  // A back end whose device has memory of its own says how much of it the model may take, and what the runs take there.
  // Its memory_need() is then the host's, for when the experts are left to that.
  virtual std::optional<Index> gpu_memory() const { return std::nullopt; }
  virtual MemoryNeed gpu_need(std::span<const GraphRun> /*runs*/) const { return {}; }
  virtual GpuWork gpu_work() const { return {}; }

  // For benchmarks: makes an empty cache look as if `rows` had run, by filling it with random keys. False if it cannot.
  virtual bool invent_history(Program& /*program*/, KvCache& /*cache*/, Index /*rows*/) { return false; }
};

}  // namespace gloam
