#include "models/glm5/config.h"

#include <fmt/format.h>

#include "models/layers/rope.h"

namespace gloam {
namespace {

// A list with one of two words for each layer, or a string of their capital initials.
std::vector<bool> read_schedule(const Json& list, Index layers, const std::string& yes, const std::string& no) {
  std::vector<std::string> words;
  if (list.is_string()) {
    for (const char initial : list.string())
      words.push_back(std::tolower(initial) == yes[0] ? yes : std::tolower(initial) == no[0] ? no : "");
  } else {
    for (const Json& word : list.items()) words.push_back(word.string());
  }
  std::vector<bool> schedule;
  for (Index layer = 0; layer < layers; ++layer) {
    if (layer >= std::ssize(words) || (words[layer] != yes && words[layer] != no)) {
      list.reject(fmt::format("should say {} or {} for each of the {} layers", yes, no, layers));
    }
    schedule.push_back(words[layer] == yes);
  }
  return schedule;
}

IndexerConfig read_indexer(const Json& config, Index layers) {
  IndexerConfig indexer{.heads = config["index_n_heads"].size(),
                        .head_size = config["index_head_dim"].size(),
                        .kept_keys = config["index_topk"].size(),
                        .shared_between_drafts = config["index_share_for_mtp_iteration"].boolean_or(false)};
  if (const Json stated = config["indexer_types"].otherwise(config["index_topk_pattern"])) {
    indexer.is_full = read_schedule(stated, layers, "full", "shared");
    if (!indexer.is_full[0]) stated.reject("starts with a shared layer, which has no selection to share");
    return indexer;
  }
  const Index period = config["index_topk_freq"].size_or(1);
  const Index offset = config["index_skip_topk_offset"].size_or(2);
  for (Index layer = 0; layer < layers; ++layer)
    indexer.is_full.push_back(std::max<Index>(layer - offset + 1, 0) % period == 0);
  return indexer;
}

void expect_published_choices(const Json& config) {
  for (const Json& value : {config["moe_layer_freq"], config["partial_rotary_factor"],
                            config["rope_parameters"]["partial_rotary_factor"]}) {
    if (value.number_or(1) != 1) value.reject("should be 1");
  }
  for (const char* key : {"attention_bias", "mlp_bias"}) {
    if (config[key].boolean_or(false)) config[key].reject("should be false");
  }
  for (const char* key : {"rope_interleave", "indexer_rope_interleave"}) {
    if (!config[key].boolean_or(true)) config[key].reject("should be true");
  }
}

}  // namespace

Glm5Config Glm5Config::read(const Json& config) {
  expect_published_choices(config);
  const Index layers = layer_count(config["num_hidden_layers"]);
  Glm5Config glm{
      .vocabulary = config["vocab_size"].size(),
      .context = config["max_position_embeddings"].size(),
      .hidden_size = config["hidden_size"].size(),
      .layers = layers,
      .has_draft_layer = config["num_nextn_predict_layers"].number_or(0) >= 1,
      .norm_epsilon = static_cast<float>(config["rms_norm_eps"].number_or(1e-5)),
      .heads = config["num_attention_heads"].size(),
      .query_rank = config["q_lora_rank"].size(),
      .latent_size = config["kv_lora_rank"].size(),
      .plain_size = config["qk_nope_head_dim"].size(),
      .rotated_size = config["qk_rope_head_dim"].size(),  // Not head_dim, which means something else in each release.
      .value_size = config["v_head_dim"].size(),
      .rope_frequencies = read_rope_frequencies(config, config["qk_rope_head_dim"].size()),
      .dense_size = config["intermediate_size"].size(),
      .moe = MoeConfig::read(config),
  };
  if (config["index_topk"]) glm.indexer = read_indexer(config, layers);
  if (config["mlp_layer_types"]) {
    glm.is_dense = read_schedule(config["mlp_layer_types"], layers, "dense", "sparse");
  } else {
    const Index dense_layers =
        config["first_k_dense_replace"] ? config["first_k_dense_replace"].integer(0, kMaxLayers) : 1;
    for (Index layer = 0; layer < layers; ++layer) glm.is_dense.push_back(layer < dense_layers);
  }
  return glm;
}

}  // namespace gloam
