// The operations that make each output row from a row or two of their inputs.
#pragma once

#include "backends/cpu/frame.h"

namespace gloam::cpu {

// For any node but a product, the experts, or one with a cache.
Step row_step(const Node& node);

}  // namespace gloam::cpu
