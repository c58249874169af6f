// Stores a run's keys and values, and shares attention out among the threads.
#pragma once

#include "backends/cpu/frame.h"
#include "backends/cpu/kernels/attention.h"
#include "backends/paged_cache.h"

namespace gloam::cpu {

// A cache's keys are 16-bit, except in the exact mode. An encoder's may be int8.
BlockLayout block_layout(const op::Attention& attention, Precision precision);

// `index` counts the graph's attention operations.
Step attention_step(const Node& node, Precision precision, Index index, PagePool& pool);

}  // namespace gloam::cpu
