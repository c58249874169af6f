// The routed experts of an MoE block, resident or streamed.
#pragma once

#include "backends/cpu/frame.h"
#include "backends/cpu/packed_experts.h"

namespace gloam::cpu {

Index experts_scratch_bytes(const op::Experts& experts, std::optional<Precision> asked, Index rows);

// `resident` and `cache` must outlive the step.
Step experts_step(const Node& node, std::optional<Precision> asked, const ResidentExperts& resident,
                  ExpertCache& cache);

}  // namespace gloam::cpu
