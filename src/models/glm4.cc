// GLM-4-0414 and GLM-Z1: a Llama that also normalises what each block adds, and turns only half of each head.
#include <nlohmann/json.hpp>

#include "models/llama.h"

namespace gloam {
namespace {

LlamaConfig read_config(const Json& json) {
  LlamaConfig config = LlamaConfig::read(json, rotated_share_of(json, 0.5));
  config.attention.query_value_bias = config.attention.key_bias = Bias{json["attention_bias"].boolean_or(true)};
  config.attention.output_bias = Bias::kWithout;
  config.attention.rope_pairing = Pairing::kAdjacent;
  return config;
}

// One matrix holds the gate's rows, and then the up projection's.
Value feed_forward(const LlamaConfig& config, const Scope& mlp, Value x) {
  const Index size = config.feed_forward_size;
  const auto [gate_rows, up_rows] = split_heads((mlp / "gate_up_proj").weight({2 * size, x.channels()}), 1, size);
  const Value gate = linear(x, gate_rows);
  const Value up = linear(x, up_rows);
  return sensitive_linear(mlp / "down_proj", activate(gate, config.activation) * up, x.channels(), Bias::kWithout);
}

void read_facts(const ModelFiles& files, ModelFacts& facts) { read_config(files.config()).fill(facts); }

void record(ModelFiles& files, Model& model) {
  const LlamaConfig config = read_config(files.checkpoint().config());
  record_decoder(config, files.checkpoint(), model, [&](const Scope& layer, Index index, Value x, Value angles) {
    x = x + config.norm(layer / "post_self_attn_layernorm", config.self_attention(layer, x, angles));
    x = config.needed_rows(index, x);
    const Value normed = config.norm(layer / "post_attention_layernorm", x);
    return x + config.norm(layer / "post_mlp_layernorm", feed_forward(config, layer / "mlp", normed));
  });
}

void add_gguf_config(const GgufHeader& header, nlohmann::json& config) {
  // GLM-OCR's decoder has the same name, and these sections.
  if (const Json sections = header["rope.dimension_sections"])
    sections.reject("shows a model that sees, such as GLM-OCR, which gloam does not run");
  config["architectures"] = {"Glm4ForCausalLM"};
  add_attention_gguf_config(header, config);
}

}  // namespace

Family glm4_family() {
  ModelFacts facts = decoder_only_facts();
  facts.genai_type = "llama";  // Its plainest kind of decoder.
  facts.chat = glm_chat_defaults();
  facts.chat.temperature = 0.6F;
  facts.chat.top_k = 40;
  return {.name = "GLM-4",
          .architectures = {{"Glm4ForCausalLM", "glm4"}},
          .facts = facts,
          .read_facts = read_facts,
          .record = record,
          .gguf = {.architectures = {"glm4"},
                   .add_config = add_gguf_config,
                   .module_names = {{"ffn_up", "mlp.gate_up_proj"},
                                    {"post_attention_norm", "post_self_attn_layernorm"},
                                    {"post_ffw_norm", "post_mlp_layernorm"}}}};
}

}  // namespace gloam
