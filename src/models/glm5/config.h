// The settings of GLM-5 and GLM-4.7-Flash.
#pragma once

#include <optional>
#include <vector>

#include "models/layers/moe.h"
#include "weights/gguf/translate.h"

namespace gloam {

struct IndexerConfig {
  Index heads;
  Index head_size;
  Index kept_keys;
  // For each layer: FULL, with an indexer of its own, or else SHARED, with the selection of the last FULL one.
  std::vector<bool> is_full;
  bool shared_between_drafts;
};

struct Glm5Config {
  Index vocabulary;
  Index context;
  Index hidden_size;
  Index layers;
  bool has_draft_layer;
  float norm_epsilon;

  Index heads;
  Index query_rank;
  Index latent_size;
  Index plain_size;    // The channels of a query or key head that do not turn,
  Index rotated_size;  // and those that do.
  Index value_size;
  std::vector<float> rope_frequencies;
  std::optional<IndexerConfig> indexer;

  std::vector<bool> is_dense;  // For each layer.
  Index dense_size;
  MoeConfig moe;

  static Glm5Config read(const Json& config);
};

GgufDialect glm5_gguf();

}  // namespace gloam
