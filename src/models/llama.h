// Llama, and Qwen2, which adds biases to its queries, keys and values. GLM-ASR and GLM-TTS have one inside.
#pragma once

#include "models/layers/attention.h"

namespace gloam {

struct LlamaConfig {
  Index vocabulary;
  Index context;
  Index hidden_size;
  Index feed_forward_size;
  Index layers;
  float norm_epsilon;
  Activation activation;
  Bias feed_forward_bias;
  AttentionConfig attention;
  std::vector<float> rope_frequencies;

  static LlamaConfig read(const Json& config);
};

Weight llama_embedding_table(const LlamaConfig& config, const Scope& model);

// [tokens, hidden] -> the same, after the final norm.
Value llama_states(const LlamaConfig& config, const Scope& model, Value embeds);

// [tokens, hidden] -> [chosen tokens, vocabulary]
Value llama_logits(const LlamaConfig& config, const Scope& model, const Weight& head, Value embeds);

}  // namespace gloam
