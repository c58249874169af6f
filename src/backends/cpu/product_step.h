// Shares a product out among the threads.
#pragma once

#include "backends/cpu/frame.h"
#include "backends/cpu/packed_weights.h"

namespace gloam::cpu {

Step product_step(const Product& product, const PackedWeights& weights);

}  // namespace gloam::cpu
