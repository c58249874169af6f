// The steps of a program. Each is made once, and launches its kernels in every run that is not replayed.
#pragma once

#include "backends/cuda/frame.h"

namespace gloam::cuda {

Step product_step(const Product& product, const WeightMatrix& weights, Constants& constants);

// Attention, LatentAttention and SelectKeys. The node must outlive the step, as for the next.
Step attention_step(const Plan& plan, const Node& node);

// Any other operation but Experts.
Step row_step(const Node& node, Constants& constants);

// A norm's gain and bias, or else its two vectors. Null leaves rows as they are.
class BoundNorm {
 public:
  BoundNorm(const Node* node, Constants& constants);

  Normalizer in(const Frame& frame) const;

 private:
  const Node* node_;
  Normalizer normalizer_;
};

}  // namespace gloam::cuda
