// How much memory a model needs on a back end, how much it may have, and what follows from the two.
#pragma once

#include "backends/backend.h"
#include "runtime/open_model.h"
#include "runtime/options.h"

namespace gloam {

// Any number of threads may use one. For a back end that cannot foresee its memory, every need is 0.
class MemoryPlan {
 public:
  // The model and the back end must outlive it.
  MemoryPlan(const OpenModel& model, const Backend& backend, RuntimeOptions options);

  // The same plan, with another --precision.
  MemoryPlan at(Precision precision) const;

  // The bound on the process: --memory, or what was available when the plan was made.
  Index budget() const { return budget_; }

  // With the smallest block of a prompt that the model would run at once.
  MemoryNeed least_need() const;
  // The least that the process takes to run so many sequences at once, each with a prompt of ordinary length.
  Index least_bytes(Index sequences = 1) const;

  // For a device with memory of its own. The rest of this plan is then about what is left to the host.
  std::optional<Index> gpu_budget() const { return backend_->gpu_memory(); }
  MemoryNeed least_gpu_need() const;
  // As least_bytes(), there, and without experts.
  Index least_gpu_bytes(Index sequences = 1) const;
  // True if they all fit there, beside what a long conversation takes.
  bool experts_on_gpu() const { return experts_on_gpu_; }

  // Throws, with the remedy, unless one sequence fits.
  void expect_fit() const;

  // True if all the experts fit in memory, beside what a long conversation takes.
  bool holds_experts() const;

  // The most sequences that fit, up to `wanted`.
  Index batch_that_fits(Index wanted) const;

  // How many rows of a prompt this long to run at once. With streamed experts a block reads each expert once, so it is
  // as large as half of the spare memory allows. Throws if the prompt cannot fit.
  Index prompt_rows(Index length) const;

 private:
  // Of the graphs that run once, or of all the others.
  std::vector<GraphRun> runs(Index prompt_rows, bool runs_once) const;
  MemoryNeed need(Index prompt_rows, bool runs_once) const;
  MemoryNeed gpu_need(Index prompt_rows, bool runs_once) const {
    return backend_->gpu_need(runs(prompt_rows, runs_once));
  }
  Index bytes_of(const MemoryNeed& need, Index sequences) const;
  bool can_place_experts_on_gpu() const;
  void expect_fit_on_gpu() const;
  Index usual_positions() const;

  const OpenModel* model_;
  const Backend* backend_;
  RuntimeOptions options_;
  Index budget_;
  bool experts_on_gpu_;
};

}  // namespace gloam
