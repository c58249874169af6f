// GLM-5 and GLM-4.7-Flash as llama.cpp and Ollama store them.
#include <nlohmann/json.hpp>

#include "models/glm5/config.h"

namespace gloam {
namespace {

constexpr Index kSharedIndexerContext = 1'048'576;

void add_config(const GgufHeader& header, nlohmann::json& config) {
  // GLM-4.7-Flash shares its architecture's name with DeepSeek's models.
  if (header.architecture() == "deepseek2" && header.settings()["tokenizer.ggml.pre"].string_or("glm4") != "glm4")
    header.settings()["general.architecture"].reject("is \"deepseek2\", of which gloam runs only GLM-4.7-Flash");
  const bool sparse = header.architecture() == "glm-dsa";
  config["architectures"] = {sparse ? "GlmMoeDsaForCausalLM" : "Glm4MoeLiteForCausalLM"};
  add_moe_gguf_config(header, config);
  const Index rotated = header["rope.dimension_count"].size();
  // Of the two pairs of keys, one gives a head's size and the other the latent's. Ollama has them the other way round.
  const auto head_size = [&](const std::string& key) {
    return (header.architecture() == "glm4moelite" ? header[key] : header[key + "_mla"].otherwise(header[key])).size();
  };
  config.update({{"q_lora_rank", header["attention.q_lora_rank"].size()},
                 {"kv_lora_rank", header["attention.kv_lora_rank"].size()},
                 {"qk_rope_head_dim", rotated},
                 {"qk_nope_head_dim", head_size("attention.key_length") - rotated},
                 {"v_head_dim", head_size("attention.value_length")}});
  if (!sparse) return;
  config.update({{"index_n_heads", header["attention.indexer.head_count"].size_or(32)},
                 {"index_head_dim", header["attention.indexer.key_length"].size_or(128)},
                 {"index_topk", header["attention.indexer.top_k"].size_or(2048)},
                 {"index_share_for_mtp_iteration", true}});
  for (const Json& full : header["attention.indexer.types"].items()) {
    config["indexer_types"].push_back((full.is_boolean() ? full.boolean() : full.number() != 0) ? "full" : "shared");
  }
  // Some files copy an indexer into every layer and state no schedule. Only GLM-5.2 and later have this context.
  if (header["context_length"].size() >= kSharedIndexerContext)
    config.update({{"index_topk_freq", 4}, {"index_skip_topk_offset", 3}});
}

}  // namespace

GgufDialect glm5_gguf() {
  return {.architectures = {"glm-dsa", "glm4moelite", "deepseek2"},
          .add_config = add_config,
          .module_names = {
              {"attn_q_a", "self_attn.q_a_proj"},
              {"attn_q_a_norm", "self_attn.q_a_layernorm"},
              {"attn_q_b", "self_attn.q_b_proj"},
              {"attn_kv_a_mqa", "self_attn.kv_a_proj_with_mqa"},
              {"attn_kv_a_norm", "self_attn.kv_a_layernorm"},
              {"attn_kv_b", "self_attn.kv_b_proj"},
              {"attn_k_b", "self_attn.k_b_proj"},
              {"attn_v_b", "self_attn.v_b_proj"},
              {"indexer.attn_q_b", "self_attn.indexer.wq_b"},
              {"indexer.attn_k", "self_attn.indexer.wk"},
              {"indexer.k_norm", "self_attn.indexer.k_norm"},
              {"indexer.proj", "self_attn.indexer.weights_proj"},
          }};
}

}  // namespace gloam
