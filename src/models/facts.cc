#include "models/facts.h"

#include <algorithm>
#include <array>

namespace gloam {

const char* name_of(Task task) {
  return std::array{"", "chat", "transcribe", "speak"}.at(static_cast<std::size_t>(task));
}

const GraphFacts* ModelFacts::graph(std::string_view name) const {
  const auto found = std::ranges::find(graphs, name, &GraphFacts::name);
  return found == graphs.end() ? nullptr : &*found;
}

ModelFacts decoder_only_facts() { return {.task = Task::kChat, .graphs = {{kDecoderGraph, "model.onnx"}}}; }

ChatDefaults glm_chat_defaults() {
  return {.samples = true, .top_p = 0.95F, .stop_tokens = {"<|endoftext|>", "<|user|>", "<|observation|>"}};
}

}  // namespace gloam
