// Shares a matmul out among the threads.
#pragma once

#include "backends/cpu/frame.h"
#include "backends/cpu/packed_weights.h"

namespace gloam::cpu {

Step matmul_step(const Matmul& matmul, const PackedWeights& weights);

}  // namespace gloam::cpu
