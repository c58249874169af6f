#include "models/llama.h"

#include "base/error.h"

namespace gloam {
namespace {

Value norm(const LlamaConfig& config, const Scope& module, Value x) {
  return rms_norm(x, module.weight({config.hidden_size}), config.norm_epsilon);
}

Value self_attention(const LlamaConfig& config, const Scope& module, Value x, Value angles) {
  const Index head_size = config.head_size;
  Value queries = linear(module / "q_proj", x, config.heads * head_size, config.query_key_value_bias);
  Value keys = linear(module / "k_proj", x, config.key_heads * head_size, config.query_key_value_bias);
  const Value values = linear(module / "v_proj", x, config.key_heads * head_size, config.query_key_value_bias);
  queries = rope(queries, angles, head_size, config.rope_pairing);
  keys = rope(keys, angles, head_size, config.rope_pairing);
  const Value mixed = attention(queries, keys, values, head_size, KeyCache::kCausal);
  return linear(module / "o_proj", mixed, config.hidden_size, config.output_bias);
}

}  // namespace

LlamaConfig LlamaConfig::read(const Json& config) {
  const bool qwen2 = config["model_type"].string_or("") == "qwen2";
  if (config["use_sliding_window"].boolean_or(false)) {
    config["use_sliding_window"].reject("is true, but gloam has no sliding-window attention");
  }
  const Index hidden_size = config["hidden_size"].size();
  const Json heads = config["num_attention_heads"];
  const Index key_heads = config["num_key_value_heads"].size_or(heads.size());
  if (heads.size() % key_heads != 0) heads.reject("is not a multiple of num_key_value_heads");
  const Index head_size = config["head_dim"] ? config["head_dim"].size() : head_size_of(hidden_size, heads);
  const bool attention_bias = !qwen2 && config["attention_bias"].boolean_or(false);
  return {
      .vocabulary = config["vocab_size"].size(),
      .context = config["max_position_embeddings"].size_or(2048),
      .hidden_size = hidden_size,
      .feed_forward_size = config["intermediate_size"].size(),
      .layers = layer_count(config["num_hidden_layers"]),
      .heads = heads.size(),
      .key_heads = key_heads,
      .head_size = head_size,
      .norm_epsilon = static_cast<float>(config["rms_norm_eps"].number_or(1e-6)),
      .activation = read_activation(config["hidden_act"], Activation::kSilu),
      .query_key_value_bias = Bias{qwen2 || attention_bias},
      .output_bias = Bias{attention_bias},
      .feed_forward_bias = Bias{config["mlp_bias"].boolean_or(false)},
      .rope_frequencies = read_rope_frequencies(config, head_size),
      .rope_pairing = config["rope_interleave"].boolean_or(false) ? Pairing::kAdjacent : Pairing::kHalves,
  };
}

Weight llama_embedding_table(const LlamaConfig& config, const Scope& model) {
  return (model / "embed_tokens").weight({config.vocabulary, config.hidden_size});
}

Value llama_states(const LlamaConfig& config, const Scope& model, Value embeds) {
  const Value angles = rotary_angles(embeds, config.rope_frequencies);
  Value x = embeds;
  for (Index index = 0; index < config.layers; ++index) {
    const Scope layer = model / "layers" / index;
    x = x + self_attention(config, layer / "self_attn", norm(config, layer / "input_layernorm", x), angles);
    x = x + gated_feed_forward(layer / "mlp", norm(config, layer / "post_attention_layernorm", x),
                               config.feed_forward_size, config.activation, config.feed_forward_bias);
    x = named(x, fmt::format("decoder.layers.{}", index));
  }
  expect_no_more_layers(model / "layers", config.layers);
  return named(norm(config, model / "norm", x), "decoder.norm");
}

Value llama_logits(const LlamaConfig& config, const Scope& model, const Weight& head, Value embeds) {
  return language_model_head(llama_states(config, model, embeds), head);
}

ModelFacts llama_facts(const Json& config) {
  const LlamaConfig llama = LlamaConfig::read(config);
  return {.family = Family::kLlama, .vocabulary = llama.vocabulary, .context = llama.context};
}

void record_llama(const Checkpoint& checkpoint, Model& model) {
  const LlamaConfig config = LlamaConfig::read(checkpoint.config());
  const Scope scope(checkpoint, "model");
  const Weight table = llama_embedding_table(config, scope);
  Graph& graph = model.decoder;
  const Value embeds = named(embed(graph.input_ids("input_ids", "tokens"), table), "inputs_embeds");
  graph.output("logits", llama_logits(config, scope, head_or_table(checkpoint, table), embeds));
}

}  // namespace gloam
