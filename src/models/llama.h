// Llama, and Qwen2, which adds biases to its queries, keys and values.
#pragma once

#include "models/layers.h"
#include "models/model.h"

namespace gloam {

struct LlamaConfig {
  Index vocabulary;
  Index context;
  Index hidden_size;
  Index feed_forward_size;
  Index layers;
  Index heads;
  Index key_heads;
  Index head_size;
  float norm_epsilon;
  Activation activation;
  Bias query_key_value_bias;
  Bias output_bias;
  Bias feed_forward_bias;
  std::vector<float> rope_frequencies;
  Pairing rope_pairing;

  static LlamaConfig read(const Json& config);
};

Weight llama_embedding_table(const LlamaConfig& config, const Scope& model);

// [tokens, hidden] -> the same, after the final norm.
Value llama_states(const LlamaConfig& config, const Scope& model, Value embeds);

// [tokens, hidden] -> [chosen tokens, vocabulary]
Value llama_logits(const LlamaConfig& config, const Scope& model, const Weight& head, Value embeds);

ModelFacts llama_facts(const Json& config);
void record_llama(const Checkpoint& checkpoint, Model& model);

}  // namespace gloam
