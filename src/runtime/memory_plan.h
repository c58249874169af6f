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
  MemoryNeed need(Index prompt_rows, bool runs_once) const;
  Index usual_positions() const;

  const OpenModel* model_;
  const Backend* backend_;
  RuntimeOptions options_;
  Index budget_;
};

}  // namespace gloam
