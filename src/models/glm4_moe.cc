// GLM-4.5 to 4.7, and Air: attention that turns half of each head, then GLM-5's experts, and one more layer that
// drafts.
#include <nlohmann/json.hpp>

#include "models/layers/moe.h"
#include "models/llama.h"

namespace gloam {
namespace {

struct Config : LlamaConfig {
  explicit Config(const Json& json)
      : LlamaConfig(read(json, rotated_share_of(json, 0.5))),
        moe(MoeConfig::read(json)),
        dense_layers(json["first_k_dense_replace"] ? json["first_k_dense_replace"].integer(0, kMaxLayers) : 1) {
    attention.output_bias = Bias::kWithout;
    if (json["use_qk_norm"].boolean_or(false)) attention.head_norm_epsilon = norm_epsilon;
    has_draft_layer = json["num_nextn_predict_layers"].number_or(0) >= 1;
  }

  MoeConfig moe;
  Index dense_layers;
};

void read_facts(const ModelFiles& files, ModelFacts& facts) { Config(files.config()).fill(facts); }

void record(ModelFiles& files, Model& model) {
  const Checkpoint& checkpoint = files.checkpoint();
  const Config config(checkpoint.config());
  const Scope scope(checkpoint, "model");
  MoeBlocks moe(config.moe, scope / "layers", config.trunk());
  record_decoder(config, checkpoint, model, [&](const Scope& layer, Index index, Value x, Value angles) {
    x = config.needed_rows(index, x + config.self_attention(layer, x, angles));
    return x + (index < config.dense_layers ? config.feed_forward(layer, x) : moe(index, x));
  });

  const Scope layer = scope / "layers" / config.layers;
  if (!config.has_draft_layer || !layer.has("eh_proj.weight")) return;
  // Every row fills the cache, but only those that the caller chooses need the experts.
  Graph& graph = model.add_graph(kDraftGraph);
  const Weight table = llama_embedding_table(config, scope);
  Value x = draft_layer_input(graph, layer, table, config.norm_epsilon);
  x = chosen_rows(x +
                  config.self_attention(layer, x, rotary_angles(x, config.rope.frequencies, config.rope.magnitude)));
  x = config.norm(layer / "shared_head.norm", x + moe(config.layers, x));
  graph.output("logits", language_model_head(x, head_or_table(checkpoint, table)));
  graph.output("draft.norm", x);
}

void add_gguf_config(const GgufHeader& header, nlohmann::json& config) {
  if (const Json sections = header["rope.dimension_sections"])
    sections.reject("shows a model that sees, such as GLM-4.5V, which gloam does not run");
  config["architectures"] = {"Glm4MoeForCausalLM"};
  add_attention_gguf_config(header, config);
  add_moe_gguf_config(header, config);
  config["use_qk_norm"] = header.tensor("blk.0.attn_q_norm.weight") != nullptr;  // No key says so.
}

}  // namespace

Family glm4_moe_family() {
  return {.name = "GLM-4.5",
          .architectures = {{"Glm4MoeForCausalLM", "glm4_moe"}},
          .facts = {.task = Task::kChat,
                    .graphs = {{kDecoderGraph}, {kDraftGraph}},
                    .has_experts = true,
                    .chat = glm_chat_defaults()},
          .read_facts = read_facts,
          .record = record,
          .gguf = {{"glm4moe"}, add_gguf_config, {{"post_attention_norm", "post_attention_layernorm"}}}};
}

}  // namespace gloam
