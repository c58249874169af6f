// The routed experts of an MoE block, on the device or left to the host.
#pragma once

#include "backends/vulkan/frame.h"

namespace gloam::vulkan {

// On the device, a layer's experts are the heads of two matmuls.
struct LayerOfExperts {
  // Unless a precision is asked for, quantized experts stay as they are, and floats become bf16.
  LayerOfExperts(const ExpertSet& experts, std::optional<Precision> asked);

  Index gate_and_up_bytes() const { return count * 2 * down.columns * gate_and_up.row_bytes(); }
  Index down_bytes() const { return count * gate_and_up.columns * down.row_bytes(); }
  bool suits(const Adapter& adapter) const { return is_uniform && gate_and_up_bytes() <= adapter.largest_buffer; }

  Index count;
  MatrixLayout gate_and_up;
  MatrixLayout down;
  bool is_uniform = true;
};

// The node must outlive either step.
Step experts_step(const Node& node, std::optional<Precision> asked, Stream& stream, ThreadPool& pool, Watcher& watcher);
Step host_experts_step(const Node& node, ExpertRunner& host);

}  // namespace gloam::vulkan
