#include "models/layers/moe.h"

#include <nlohmann/json.hpp>

namespace gloam {

MoeConfig MoeConfig::read(const Json& config) {
  if (config["scoring_func"].string_or("sigmoid") != "sigmoid") config["scoring_func"].reject("should be \"sigmoid\"");
  if (config["topk_method"].string_or("noaux_tc") != "noaux_tc") config["topk_method"].reject("should be \"noaux_tc\"");
  if (config["n_group"].size_or(1) != 1) config["n_group"].reject("should be 1: gloam does not route by groups");
  const Index experts = config["n_routed_experts"].integer(1, kMaxExperts);
  return {.experts = experts,
          .chosen_experts = config["num_experts_per_tok"].integer(1, experts),
          .shared_experts = config["n_shared_experts"].size_or(1),
          .expert_size = config["moe_intermediate_size"].size(),
          .normalizes_choice = config["norm_topk_prob"].boolean_or(true),
          .routed_scale = static_cast<float>(config["routed_scaling_factor"].number_or(1)),
          .activation = read_activation(config["hidden_act"], Activation::kSilu)};
}

void add_moe_gguf_config(const GgufHeader& header, nlohmann::json& config) {
  constexpr Index kSigmoidGating = 2;
  if (header["expert_gating_func"].size_or(kSigmoidGating) != kSigmoidGating)
    header["expert_gating_func"].reject("is not the sigmoid of GLM's router");
  config.update({{"first_k_dense_replace", header.count_or_zero("leading_dense_block_count")},
                 {"moe_intermediate_size", header["expert_feed_forward_length"].size()},
                 {"n_routed_experts", header["expert_count"].size()},
                 {"num_experts_per_tok", header["expert_used_count"].size()},
                 {"n_shared_experts", header["expert_shared_count"].size()},
                 {"n_group", std::max<Index>(header.count_or_zero("expert_group_count"), 1)},
                 {"routed_scaling_factor", header["expert_weights_scale"].number_or(1)},
                 {"norm_topk_prob", header["expert_weights_norm"].boolean_or(false)}});
}

Value MoeBlocks::operator()(Index index, Value h, bool next_is_dense) {
  const Scope layer = layers_ / index;
  const Scope next = layers_ / (index + 1);
  const Value y = norm(layer, h);
  const Value choice = choose_experts(layer, y);
  // The state changes little from layer to layer, so the next router can already say what to fetch.
  const Value guess = index + 1 < trunk_.layers && !next_is_dense ? choose_experts(next, norm(next, h)) : Value();
  const Value routed = routed_experts(
      y, choice, guess,
      {experts_of(index, h.channels()), config_.activation, guess ? experts_of(index + 1, h.channels()) : nullptr,
       /*next_takes_chosen_rows=*/trunk_.narrows_in(index + 1)});
  if (config_.shared_experts == 0) return routed;
  return routed + gated_feed_forward(layer / "mlp.shared_experts", y, config_.shared_experts * config_.expert_size,
                                     config_.activation, Bias::kWithout);
}

Value MoeBlocks::norm(const Scope& layer, Value h) const {
  return rms_norm(layer / "post_attention_layernorm", h, trunk_.norm_epsilon);
}

// In F32 throughout: the biases lie so close together that rounding them changes nearly every choice.
Value MoeBlocks::choose_experts(const Scope& layer, Value y) const {
  const Scope router = layer / "mlp.gate";
  const Value logits = linear(router, y, config_.experts, Bias::kWithout, Precision::kF32);
  const Weight bias =
      config_.routes_by_softmax ? Weight() : router.parameter("e_score_correction_bias", {config_.experts});
  return route(logits, {bias, config_.chosen_experts, config_.normalizes_choice, config_.routed_scale});
}

std::shared_ptr<const ExpertSet> MoeBlocks::experts_of(Index index, Index hidden_size) {
  std::shared_ptr<const ExpertSet>& known = experts_[index];
  if (known) return known;
  ExpertSet experts;
  for (Index id = 0; id < config_.experts; ++id) {
    const Scope expert = layers_ / index / "mlp.experts" / id;
    experts.push_back({(expert / "gate_proj").matrix(config_.expert_size, hidden_size),
                       (expert / "up_proj").matrix(config_.expert_size, hidden_size),
                       (expert / "down_proj").matrix(hidden_size, config_.expert_size)});
  }
  return known = std::make_shared<const ExpertSet>(std::move(experts));
}

}  // namespace gloam
