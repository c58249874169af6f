// Any model on any device. A task asks it for a program of each graph that it needs.
#pragma once

#include "runtime/device.h"
#include "runtime/memory_plan.h"

namespace gloam {

class LoadedModel {
 public:
  // Throws if the device cannot run the model, or the model cannot fit. The model must outlive it.
  LoadedModel(const OpenModel& model, const RuntimeOptions& options, Watcher& watcher);

  const OpenModel& model() const { return model_; }
  const ModelFacts& facts() const { return model_.facts(); }
  const RuntimeOptions& options() const { return options_; }
  const Device& device() const { return device_; }
  ThreadPool& pool() const { return device_.pool(); }
  const MemoryPlan& plan() const { return plan_; }

  // The program must not outlive this. Weights that `lender` holds are borrowed from it.
  std::unique_ptr<Program> compile(std::string_view graph, Watcher& watcher, const Program* lender = nullptr);

 private:
  void expect_support() const;

  const OpenModel& model_;
  RuntimeOptions options_;
  std::optional<MemoryLimit> limit_;
  Device device_;
  MemoryPlan plan_;
  bool holds_experts_ = false;
};

}  // namespace gloam
