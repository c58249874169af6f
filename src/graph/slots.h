// Lets values whose lives do not overlap share memory.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace gloam {

// The values that one step touches.
struct Access {
  std::vector<int> reads;
  std::vector<int> writes;
};

struct Slots {
  std::vector<int> of_value;     // -1 for a value that no step writes.
  std::vector<int> first_value;  // Of each slot.
};

// Values in one slot are all of the same size. What a step writes never shares with what it reads.
Slots assign_slots(std::span<const Access> steps, std::size_t values, const std::function<bool(int, int)>& same_size);
// For steps that run between a graph's inputs and its outputs.
Slots assign_slots(const Graph& graph, std::vector<Access> steps);

}  // namespace gloam
