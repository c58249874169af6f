// The operations that have no matmul and no cache.
#pragma once

#include "backends/vulkan/frame.h"

namespace gloam::vulkan {

// In the order of shaders/elements.comp.
enum class Elementwise : std::uint8_t {
  kActivate,
  kScale,
  kSnake,
  kAdd,
  kMultiply,
  kMultiplyByVector,
  kChannels,
  kConcatenate,
  kRopeOfHalves,
  kRopeOfAdjacent,
  kAddPositions,
  kChannelLengths,
  kMixExperts,
};

struct ElementSettings {
  Elementwise operation;
  Word setting;
  Region table;
  float positive = 0;
  float negative = 0;
};

// It reads the node's first two inputs, and writes its output.
Launch element_launch(const Frame& frame, const Node& node, const ElementSettings& settings);

// The node must outlive the step.
Step row_step(const Graph& graph, const Node& node, Stream& stream);

}  // namespace gloam::vulkan
