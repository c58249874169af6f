// How a model is to be run.
#pragma once

#include <optional>
#include <string>

#include "base/element.h"
#include "graph/graph_facts.h"

namespace gloam {

inline constexpr Precision kDefaultPrecision = Precision::kInt8;

struct RuntimeOptions {
  std::optional<Precision> precision;
  std::optional<Precision> flow_precision;  // Of a graph that is sensitive to it, which is GLM-TTS's DiT.
  int threads = 0;                          // 0 for one for each core that the process may use.
  // Or "vulkan", "vulkan:N" or "onnx:PROVIDER". On "cpu" too, a package runs in ONNX Runtime.
  std::string device = "cpu";
  std::optional<Index> gpu_memory;  // Bounds what one model takes of a Vulkan device's.
  // For small cards, with ONNX Runtime: the encoder and the decoder are never loaded together.
  bool one_stage_at_a_time = false;
  // Bounds the whole process. Without it, a model that streams experts takes most of what is available.
  std::optional<Index> memory;
  // How many tokens a draft layer or a draft model guesses at a time. 0 turns off lookup too.
  std::optional<Index> draft_depth;
  Index batch = 8;  // How many pieces of a recording are decoded at once, if memory allows.

  Precision chosen_precision() const { return precision.value_or(kDefaultPrecision); }

  // `narrow_floats` is the back end's.
  Precision precision_of(const GraphFacts& graph, Precision narrow_floats) const {
    if (graph.precision == PrecisionRule::kChosen) return chosen_precision();
    if (graph.precision == PrecisionRule::kExact) return Precision::kF32;
    return flow_precision.value_or(chosen_precision() == Precision::kF32 ? Precision::kF32 : narrow_floats);
  }
};

}  // namespace gloam
