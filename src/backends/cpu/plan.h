// Turns a graph into the steps that the CPU runs, and gives each value a place in memory.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "backends/cpu/kernels/strip.h"
#include "graph/graph.h"

namespace gloam::cpu {

// One output of a product, with the operations that were fused into it:
//   output = activation(x · linear) * (x · gated, or factor) + addend
struct Branch {
  const op::Linear* linear = nullptr;
  Activation activation = Activation::kNone;
  const op::Linear* gated = nullptr;
  int factor = -1;
  int addend = -1;
  int output = -1;
};

// Products that share an input, so that it is quantized once and the threads meet once.
struct Product {
  int input = -1;
  const op::Conv* conv = nullptr;  // If set, each input row is a window of rows.
  StripLayout layout;
  std::vector<Branch> branches;

  Index heads() const { return branches[0].linear->heads; }
};

using PlannedStep = std::variant<Product, const Node*>;

// It points into its graph.
struct Plan {
  std::vector<PlannedStep> steps;

  // Values whose lives do not overlap share a slot. -1 for a value that was fused away.
  std::vector<int> slot_of_value;
  std::vector<int> first_value_in_slot;  // All in a slot have its shape.
};

Plan make_plan(const Graph& graph, Precision precision);

std::vector<int> outputs_of(const PlannedStep& step);

}  // namespace gloam::cpu
