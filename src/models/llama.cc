#include "models/llama.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace gloam {

LlamaConfig LlamaConfig::read(const Json& config, double rotated_share) {
  const bool qwen2 = config["model_type"].string_or("") == "qwen2";
  if (config["use_sliding_window"].boolean_or(false)) {
    config["use_sliding_window"].reject("is true, but gloam has no sliding-window attention");
  }
  const Index hidden_size = config["hidden_size"].size();
  const Json heads = config["num_attention_heads"];
  const Index kv_heads = config["num_key_value_heads"].size_or(heads.size());
  if (heads.size() % kv_heads != 0) heads.reject("is not a multiple of num_key_value_heads");
  const Index head_size = config["head_dim"] ? config["head_dim"].size() : head_size_of(hidden_size, heads);
  const bool attention_bias = !qwen2 && config["attention_bias"].boolean_or(false);
  const RopeConfig rope = RopeConfig::read(config, static_cast<Index>(static_cast<double>(head_size) * rotated_share));
  return {
      .vocabulary = config["vocab_size"].size(),
      .context = std::max(config["max_position_embeddings"].size_or(2048), rope.stretched_context),
      .hidden_size = hidden_size,
      .feed_forward_size = config["intermediate_size"].size(),
      .layers = layer_count(config["num_hidden_layers"]),
      .norm_epsilon = static_cast<float>(config["rms_norm_eps"].number_or(1e-6)),
      .activation = read_activation(config["hidden_act"], Activation::kSilu),
      .feed_forward_bias = Bias{config["mlp_bias"].boolean_or(false)},
      .attention = {.heads = heads.size(),
                    .kv_heads = kv_heads,
                    .head_size = head_size,
                    .query_value_bias = Bias{qwen2 || attention_bias},
                    .key_bias = Bias{qwen2 || attention_bias},
                    .output_bias = Bias{attention_bias},
                    .cache = CacheMode::kCausal,
                    .rope_pairing =
                        config["rope_interleave"].boolean_or(false) ? Pairing::kAdjacent : Pairing::kHalves},
      .rope = rope,
  };
}

void LlamaConfig::fill(ModelFacts& facts) const {
  facts.vocabulary = vocabulary;
  facts.context = context;
}

Value LlamaConfig::self_attention(const Scope& layer, Value x, Value angles) const {
  const Value normed = norm(layer / "input_layernorm", x);
  return attention_block(attention, layer / "self_attn", normed, normed, angles);
}

Value LlamaConfig::feed_forward(const Scope& layer, Value x) const {
  return gated_feed_forward(layer / "mlp", norm(layer / "post_attention_layernorm", x), feed_forward_size, activation,
                            feed_forward_bias);
}

Weight llama_embedding_table(const LlamaConfig& config, const Scope& model) {
  return (model / "embed_tokens").weight({config.vocabulary, config.hidden_size});
}

Value llama_states(const LlamaConfig& config, const Scope& model, Value embeds, const DecoderLayer& layer) {
  const DecoderLayer own_layer = [&](const Scope& scope, Index index, Value x, Value angles) {
    x = config.needed_rows(index, x + config.self_attention(scope, x, angles));
    return x + config.feed_forward(scope, x);
  };
  const Value angles = rotary_angles(embeds, config.rope.frequencies, config.rope.magnitude);
  Value x = embeds;
  for (Index index = 0; index < config.layers; ++index)
    x = named((layer ? layer : own_layer)(model / "layers" / index, index, x, angles),
              fmt::format("decoder.layers.{}", index));
  expect_no_more_layers(model / "layers", config.layers + (config.has_draft_layer ? 1 : 0));
  return named(config.norm(model / "norm", x), "decoder.norm");
}

Value llama_logits(const LlamaConfig& config, const Scope& model, const Weight& head, Value embeds) {
  return language_model_head(llama_states(config, model, embeds), head);
}

void record_decoder(const LlamaConfig& config, const Checkpoint& checkpoint, Model& model, const DecoderLayer& layer) {
  const Scope scope(checkpoint, "model");
  const Weight table = llama_embedding_table(config, scope);
  Graph& graph = model.add_graph(kDecoderGraph);
  const Value embeds = named(embed(graph.input_ids("input_ids", "tokens"), table), "inputs_embeds");
  const Value states = llama_states(config, scope, embeds, layer);
  graph.output("logits", language_model_head(states, head_or_table(checkpoint, table)));
  if (config.has_draft_layer) graph.output("decoder.norm", states);
}

void add_attention_gguf_config(const GgufHeader& header, nlohmann::json& config) {
  const Json heads = header["attention.head_count"];
  const Index head_size = header["attention.key_length"] ? header["attention.key_length"].size()
                                                         : head_size_of(header["embedding_length"].size(), heads);
  config["num_key_value_heads"] = header["attention.head_count_kv"].size_or(heads.size());
  config["head_dim"] = head_size;
  config["partial_rotary_factor"] =
      static_cast<double>(header["rope.dimension_count"].size_or(head_size)) / static_cast<double>(head_size);
  config["attention_bias"] = header.tensor("blk.0.attn_q.bias") != nullptr;
}

namespace {

constexpr Index kMaxDivisors = 2048;

void read_facts(const ModelFiles& files, ModelFacts& facts) {
  LlamaConfig::read(files.config()).fill(facts);
  facts.genai_type = facts.architecture.starts_with("Qwen2") ? "qwen2" : "llama";
}

void record(ModelFiles& files, Model& model) {
  record_decoder(LlamaConfig::read(files.checkpoint().config()), files.checkpoint(), model);
}

void add_gguf_config(const GgufHeader& header, nlohmann::json& config) {
  config["architectures"] = {header.architecture() == "qwen2" ? "Qwen2ForCausalLM" : "LlamaForCausalLM"};
  config["model_type"] = header.architecture();
  if (header.count_or_zero("expert_count") > 0)
    header["expert_count"].reject("makes it a mixture of Llamas, which gloam does not run");
  add_attention_gguf_config(header, config);
  config["mlp_bias"] = header.tensor("blk.0.ffn_up.bias") != nullptr;
  // The converter reorders a Llama's query and key rows, so that adjacent channels turn together.
  config["rope_interleave"] = header.architecture() == "llama";
  if (const StoredTensor* divisors = header.tensor("rope_freqs.weight"); divisors != nullptr && divisors->is_float()) {
    if (divisors->count > kMaxDivisors) fail_damaged(*divisors->file, "rope_freqs.weight is longer than any head");
    config["rope_parameters"]["divisors"] = weight_from(*divisors).read_all();
  }
}

}  // namespace

Family llama_family() {
  return {.name = "Llama",
          .architectures = {{"LlamaForCausalLM", "llama"}, {"Qwen2ForCausalLM", "qwen2"}},
          .facts = decoder_only_facts(),
          .read_facts = read_facts,
          .record = record,
          .gguf = {{"llama", "qwen2"}, add_gguf_config}};
}

}  // namespace gloam
