// Llama, and Qwen2, which adds biases to its queries, keys and values. GLM-ASR and GLM-TTS have one inside, and other
// families differ from it only in their layers.
#pragma once

#include "models/layers/attention.h"
#include "models/layers/rope.h"
#include "models/model.h"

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
  RopeConfig rope;
  bool has_draft_layer = false;

  // `rotated_share` of each head's channels turn.
  static LlamaConfig read(const Json& config, double rotated_share = 1);

  void fill(ModelFacts& facts) const;

  // The parts of a layer. The last two take the residual stream, and include their norms.
  Value norm(const Scope& module, Value x) const { return rms_norm(module, x, norm_epsilon); }
  Value self_attention(const Scope& layer, Value x, Value angles) const;
  Value feed_forward(const Scope& layer, Value x) const;

  Trunk trunk() const { return {layers, has_draft_layer, norm_epsilon}; }
  // Of those that a layer's attention gives.
  Value needed_rows(Index layer, Value x) const { return trunk().narrows_in(layer) ? chosen_rows(x) : x; }
};

// The residual stream before a layer -> after it.
using DecoderLayer = std::function<Value(const Scope& layer, Index index, Value x, Value angles)>;

Weight llama_embedding_table(const LlamaConfig& config, const Scope& model);

// [tokens, hidden] -> [needed tokens, hidden], after the final norm. Without a `layer`, it has Llama's own.
Value llama_states(const LlamaConfig& config, const Scope& model, Value embeds, const DecoderLayer& layer = {});

// [tokens, hidden] -> [chosen tokens, vocabulary]
Value llama_logits(const LlamaConfig& config, const Scope& model, const Weight& head, Value embeds);

// Adds the graph from ids to logits, and with a draft layer to states too.
void record_decoder(const LlamaConfig& config, const Checkpoint& checkpoint, Model& model,
                    const DecoderLayer& layer = {});

// The sizes of the heads, the share of them that turns, and whether the queries have a bias.
void add_attention_gguf_config(const GgufHeader& header, nlohmann::json& config);

}  // namespace gloam
