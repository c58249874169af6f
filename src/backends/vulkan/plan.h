// Turns a graph into the steps that a GPU runs, and says what memory they take there.
#pragma once

#include "backends/vulkan/matrix.h"
#include "graph/fusion.h"

namespace gloam::vulkan {

// It points into its graph.
struct Plan {
  Plan(const Graph& graph, Precision precision);

  MatrixLayout layout_of(const op::Linear& linear) const;
  // Branches with the same name have the same bytes on the device.
  std::string name_of(const Branch& branch) const;
  Index bytes_of(const Branch& branch) const;

  Precision precision;
  std::vector<FusedStep> steps;
  Slots slots;
};

Access access_of(const FusedStep& step);

// If an expert cannot lie on the device, `resident_experts` is more than any device has.
MemoryNeed device_need(std::span<const GraphRun> runs, const Adapter& adapter);

}  // namespace gloam::vulkan
