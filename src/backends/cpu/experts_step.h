// Runs each expert once for all the rows that chose it.
#pragma once

#include "backends/cpu/frame.h"
#include "backends/experts/expert_cache.h"

namespace gloam::cpu {

// What the step needs for `rows` rows, apart from the experts themselves.
Index experts_scratch_bytes(const op::Experts& experts, Index rows);

Step experts_step(const Node& node, Precision precision, ExpertCache& cache);

}  // namespace gloam::cpu
