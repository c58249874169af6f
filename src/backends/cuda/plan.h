// Turns a graph into the steps that the GPU runs, and gives each value a type and a place.
#pragma once

#include "backends/cuda/module/kernels.h"
#include "graph/fusion.h"

namespace gloam::cuda {

// How a product's weights are held.
struct Packing {
  Form form = Form::kF32;
  Grouping grouping;  // Of the quantized forms.

  bool quantized() const { return form < Form::kBf16; }
  bool operator==(const Packing&) const = default;
};

// Its branches' weights are stacked into one matrix.
struct Product : FusedProduct {
  Packing packing;
  const Node* norm = nullptr;                     // What `input` passes through first.
  std::array<const Node*, kMostOutlets> ropes{};  // What each branch passes through last.
};

using PlannedStep = std::variant<Product, Node>;

struct Storage {
  int space = 0;
  Index channels = 0;
  bool is_bf16 = false;  // If all that read it would round it anyway.
  Index kept_at = -1;    // Keys and values are made right in the cache: see Tensor.

  Index row_bytes() const { return channels * (is_bf16 ? 2 : 4); }
};

// It points into its graph.
struct Plan {
  std::vector<PlannedStep> steps;
  // Embeddings come straight from the checkpoint, and are sent along with the inputs.
  std::vector<const Node*> lookups;
  std::vector<Storage> values;    // The graph's, and then copies that attention needs.
  std::vector<Index> kept_bytes;  // For one row of each space.
  Slots slots;
};

Plan make_plan(const Graph& graph, Precision precision);

Access access_of(const PlannedStep& step);

}  // namespace gloam::cuda
