// A graph as an ONNX file. Packed rows become [batch, sequence, channels], and the cache becomes ports.
#pragma once

#include "base/thread_pool.h"
#include "graph/graph.h"
#include "graph/graph_facts.h"
#include "onnx/builder.h"

namespace gloam::onnx {

inline constexpr std::string_view kFeatures = "input_features";
inline constexpr std::string_view kMask = "attention_mask";
inline constexpr std::string_view kPositions = "position_ids";
inline constexpr std::string_view kFrameMask = "input_features_mask";
inline constexpr std::string_view kPast = "past_key_values.";
inline constexpr std::string_view kPresent = "present.";

struct Precisions {
  Precision weights = Precision::kInt8;
  // For the table of tokens and for the head. By default they follow the weights, but stay above int4.
  std::optional<Precision> embedding;
  std::optional<Precision> head;
  bool asymmetric = false;
};

// Where the keys and values come from that a decoder makes of an encoder's states.
enum class CrossKeys : std::uint8_t {
  kEveryRun,  // They are computed again in each run.
  kCached,    // They have past and present ports, [batch, states, channels], and later runs are given no states.
  // The encoder gives them and the decoder takes them, [batch, heads, states, head size]. With the other ports that
  // onnxruntime-genai wants: features in the graph's own type, int32 ids, and no positions.
  kFromEncoder,
};

struct Lowering {
  Precisions precisions;
  CrossKeys cross_keys = CrossKeys::kEveryRun;
  const Graph* decoder = nullptr;  // Whose cross keys the graph gives, if it is such an encoder.
  // The graph takes a mask of its real frames, and gives only the rows that they make, with no batch axis.
  bool drops_padding = false;
  std::map<std::string, std::string> properties;  // Recorded in the file.
};

bool can_lower(const Operation& operation);

// `lowering`, with what the graph's facts ask for.
Lowering adapted_to(const GraphFacts& graph, Lowering lowering);

// Writes `path`, and its weights beside it.
Interface lower(const Graph& graph, const Lowering& lowering, const fs::path& path, ThreadPool& pool, Watcher& watcher);

}  // namespace gloam::onnx
