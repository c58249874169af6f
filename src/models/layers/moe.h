// The mixture-of-experts (MoE) block: a router picks a few feed-forward networks for each token, and shared ones serve
// every token.
#pragma once

#include <map>

#include "models/layers/layers.h"
#include "weights/gguf/translate.h"

namespace gloam {

struct MoeConfig {
  Index experts;
  Index chosen_experts;
  Index shared_experts;
  Index expert_size;
  bool normalizes_choice;
  float routed_scale;
  Activation activation;
  bool routes_by_softmax = false;  // And not by a sigmoid, with a bias for the choice.

  // As GLM's models state it.
  static MoeConfig read(const Json& config);
};

// The same from a GGUF file, with the count of dense layers before the first block.
void add_moe_gguf_config(const GgufHeader& header, nlohmann::json& config);

// The blocks of one model's layers. Each knows the next one's experts, so that those can be fetched ahead.
class MoeBlocks {
 public:
  MoeBlocks(const MoeConfig& config, Scope layers, Trunk trunk)
      : config_(config), layers_(std::move(layers)), trunk_(trunk) {}

  // The residual stream -> what layer `index` adds to it. The block includes its norm.
  Value operator()(Index index, Value h, bool next_is_dense = false);

 private:
  Value norm(const Scope& layer, Value h) const;
  Value choose_experts(const Scope& layer, Value y) const;
  std::shared_ptr<const ExpertSet> experts_of(Index index, Index hidden_size);

  MoeConfig config_;
  Scope layers_;
  Trunk trunk_;
  std::map<Index, std::shared_ptr<const ExpertSet>> experts_;
};

}  // namespace gloam
