// Qwen3: a Llama that normalises each head of its queries and keys. In Qwen3-MoE, experts replace its feed-forward
// networks.
#include <nlohmann/json.hpp>

#include "models/layers/moe.h"
#include "models/llama.h"

namespace gloam {
namespace {

constexpr std::string_view kDense = "Qwen3ForCausalLM";
constexpr std::string_view kMoe = "Qwen3MoeForCausalLM";

LlamaConfig read_config(const Json& json) {
  LlamaConfig config = LlamaConfig::read(json);
  config.attention.head_norm_epsilon = config.norm_epsilon;
  return config;
}

MoeConfig read_moe(const Json& json) {
  if (json["decoder_sparse_step"].size_or(1) != 1) json["decoder_sparse_step"].reject("should be 1");
  if (!json["mlp_only_layers"].items().empty()) json["mlp_only_layers"].reject("should be empty");
  const Index experts = json["num_experts"].otherwise(json["num_local_experts"]).integer(1, kMaxExperts);
  return {.experts = experts,
          .chosen_experts = json["num_experts_per_tok"].integer(1, experts),
          .shared_experts = 0,
          .expert_size = json["moe_intermediate_size"].size(),
          .normalizes_choice = json["norm_topk_prob"].boolean_or(false),
          .routed_scale = 1,
          .activation = read_activation(json["hidden_act"], Activation::kSilu),
          .routes_by_softmax = true};
}

void read_facts(const ModelFiles& files, ModelFacts& facts) {
  read_config(files.config()).fill(facts);
  facts.has_experts = facts.architecture == kMoe;
  facts.has_experts ? void(read_moe(files.config())) : void(facts.genai_type = "qwen3");
}

void record(ModelFiles& files, Model& model) {
  const Checkpoint& checkpoint = files.checkpoint();
  const LlamaConfig config = read_config(checkpoint.config());
  if (!model.facts.has_experts) return record_decoder(config, checkpoint, model);
  MoeBlocks moe(read_moe(checkpoint.config()), Scope(checkpoint, "model.layers"), config.trunk());
  record_decoder(config, checkpoint, model, [&](const Scope& layer, Index index, Value x, Value angles) {
    x = config.needed_rows(index, x + config.self_attention(layer, x, angles));
    return x + moe(index, x);
  });
}

void add_gguf_config(const GgufHeader& header, nlohmann::json& config) {
  const bool is_dense = header.architecture() == "qwen3";
  config["architectures"] = {is_dense ? kDense : kMoe};
  add_attention_gguf_config(header, config);
  if (is_dense) return;
  config.update({{"num_experts", header["expert_count"].size()},
                 {"num_experts_per_tok", header["expert_used_count"].size()},
                 {"moe_intermediate_size", header["expert_feed_forward_length"].size()},
                 {"norm_topk_prob", true}});  // No key says so, and every published model does.
}

}  // namespace

Family qwen3_family() {
  ModelFacts facts = decoder_only_facts();
  facts.chat = {.samples = true,
                .temperature = 0.6F,
                .top_p = 0.95F,
                .top_k = 20,
                .without_reasoning = {{0.7F, 0.8F}},
                .stop_tokens = {"<|im_end|>", "<|endoftext|>"}};
  return {.name = "Qwen3",
          .architectures = {{kDense, "qwen3"}, {kMoe, "qwen3_moe"}},
          .facts = facts,
          .read_facts = read_facts,
          .record = record,
          .gguf = {{"qwen3", "qwen3moe"}, add_gguf_config}};
}

}  // namespace gloam
