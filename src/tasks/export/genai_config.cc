#include "tasks/export/genai_config.h"

#include <nlohmann/json.hpp>

#include "backends/onnx/lowering.h"
#include "base/error.h"

namespace gloam {

std::string genai_type(const ModelFacts& facts) {
  if (facts.family == Family::kLlama) return facts.architecture.starts_with("Qwen2") ? "qwen2" : "llama";
  fail<UsageError>("onnxruntime-genai {}. Use --runtime onnx-genai",
                   facts.family == Family::kWhisper
                       ? "loads whisper only with ports of its own, which gloam does not write"
                       : "has no model type glmasr, so it cannot load GLM-ASR");
}

Document genai_config(const ModelFacts& facts, const Component& decoder, Index hidden_size, Index heads) {
  const auto pattern = [](std::string_view when, const char* kind) { return fmt::format("{}%d.{}", when, kind); };
  const onnx::Port& cache = *decoder.interface.input(fmt::format("{}0.key", onnx::kPast));
  const Document graph = {
      {"filename", decoder.file.string()},
      {"hidden_size", hidden_size},
      {"head_size", std::get<Index>(cache.shape[3])},
      {"num_attention_heads", heads},
      {"num_key_value_heads", std::get<Index>(cache.shape[1])},
      {"num_hidden_layers", decoder.interface.outputs.size() / 2},
      {"session_options", {{"log_id", "onnxruntime-genai"}, {"provider_options", Document::array()}}},
      {"inputs",
       {{"input_ids", "input_ids"},
        {"attention_mask", onnx::kMask},
        {"position_ids", onnx::kPositions},
        {"past_key_names", pattern(onnx::kPast, "key")},
        {"past_value_names", pattern(onnx::kPast, "value")}}},
      {"outputs",
       {{"logits", "logits"},
        {"present_key_names", pattern(onnx::kPresent, "key")},
        {"present_value_names", pattern(onnx::kPresent, "value")}}},
  };
  const TokenFacts& tokens = facts.tokens;
  Document model = {{"type", genai_type(facts)},
                    {"vocab_size", facts.vocabulary},
                    {"context_length", facts.context},
                    {"eos_token_id", tokens.eos},
                    {"pad_token_id", tokens.pad.value_or(tokens.eos[0])},
                    {"decoder", graph}};
  if (tokens.bos) model["bos_token_id"] = *tokens.bos;
  return {{"model", model},
          {"search", {{"do_sample", false}, {"max_length", facts.context}, {"past_present_share_buffer", false}}}};
}

}  // namespace gloam
