// Gathers a graph's matmuls, and the operations that follow them, into steps that a back end can run in one go.
#pragma once

#include <functional>
#include <variant>
#include <vector>

#include "graph/graph.h"
#include "graph/slots.h"

namespace gloam {

// One output of a matmul, with the operations that were fused into it:
//   output = activation(x · linear) * (x · gated, or factor) + addend
struct Branch {
  const op::Linear* linear = nullptr;
  Activation activation = Activation::kNone;
  const op::Linear* gated = nullptr;
  int factor = -1;
  int addend = -1;
  int output = -1;
};

// Matmuls that share an input, so that it is prepared once and they run together.
struct FusedMatmul {
  int input = -1;
  const op::Conv* conv = nullptr;  // If set, each input row is a window of rows.
  std::vector<Branch> branches;

  Index heads() const { return branches[0].linear->heads; }
};

// It points into its graph.
using FusedStep = std::variant<FusedMatmul, const Node*>;

// Whether a back end can run two matmuls of one input together.
using Alike = std::function<bool(const op::Linear&, const op::Linear&)>;

// A named value is never fused away.
std::vector<FusedStep> fuse(const Graph& graph, const Alike& alike);

Access access_of(const FusedMatmul& matmul);
inline Access access_of(const Node* node) { return {node->inputs, {node->output}}; }

}  // namespace gloam
