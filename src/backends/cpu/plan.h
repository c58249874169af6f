// Turns a graph into the steps that the CPU runs, and gives each value a place in memory.
#pragma once

#include "backends/cpu/kernels/strip.h"
#include "graph/fusion.h"

namespace gloam::cpu {

struct Matmul : FusedMatmul {
  StripLayout layout;
};

using PlannedStep = std::variant<Matmul, const Node*>;

// It points into its graph.
struct Plan {
  std::vector<PlannedStep> steps;
  std::vector<bool> only_guesses;  // For each step: it serves only to say which experts to read ahead.
  Slots slots;
};

Plan make_plan(const Graph& graph, Precision precision);

Access access_of(const PlannedStep& step);

}  // namespace gloam::cpu
