// Routed experts are far too many for a GPU's memory, so their rows go to the cpu back end and back.
#pragma once

#include <list>

#include "backends/cpu/experts/experts_step.h"
#include "backends/cuda/frame.h"

namespace gloam::cuda {

// Serves every layer that is shaped like `first`, so that they share their working memory.
class HostExperts {
 public:
  HostExperts(const Plan& plan, const Node& first, Device& device, ThreadPool& pool);

  Step step_for(const Node& node, Precision precision, cpu::ExpertCache& cache);

 private:
  void run(const Node& node, const cpu::Step& step, Frame& frame);

  Graph graph_;  // x, routes, guessed routes -> the mixture
  cpu::Plan plan_;
  cpu::Frame frame_;
  std::list<Node> layers_;
  std::vector<Buffer> inputs_;
};

}  // namespace gloam::cuda
