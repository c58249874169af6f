#include "models/layers/layers.h"

#include <map>

#include "base/error.h"

namespace gloam {
namespace {

constexpr float kLayerNormEpsilon = 1e-5F;  // PyTorch's default; no config states it.

}  // namespace

Value linear(const Scope& module, Value x, Index outputs, Bias bias, Precision least_precision) {
  Weight weight = module.weight({outputs, x.channels()});
  return linear(x, std::move(weight), bias == Bias::kWith ? module.bias(outputs) : Weight(), least_precision);
}

Value sensitive_linear(const Scope& module, Value x, Index outputs, Bias bias) {
  return linear(x, {.weight = module.weight({outputs, x.channels()}),
                    .bias = bias == Bias::kWith ? module.bias(outputs) : Weight(),
                    .is_sensitive = true});
}

Value layer_norm(const Scope& module, Value x) {
  Weight gain = module.weight({x.channels()});
  return layer_norm(x, std::move(gain), module.bias(x.channels()), kLayerNormEpsilon);
}

Value rms_norm(const Scope& module, Value x, float epsilon) {
  return rms_norm(x, module.weight({x.channels()}), epsilon);
}

Value gated_feed_forward(const Scope& module, Value x, Index size, Activation activation, Bias bias) {
  const Value gate = linear(module / "gate_proj", x, size, bias);
  const Value up = linear(module / "up_proj", x, size, bias);
  return sensitive_linear(module / "down_proj", activate(gate, activation) * up, x.channels(), bias);
}

Value draft_layer_input(Graph& graph, const Scope& layer, const Weight& table, float norm_epsilon) {
  const Value embeds = rms_norm(layer / "enorm", embed(graph.input_ids("input_ids", "tokens"), table), norm_epsilon);
  const Value states = rms_norm(layer / "hnorm", graph.input("states", "tokens", table.columns), norm_epsilon);
  // The embedding's half of this matrix is some 25 times the smaller, and int4 would lose it.
  return linear(layer / "eh_proj", concatenate(embeds, states), table.columns, Bias::kWithout, Precision::kInt8);
}

Weight head_or_table(const Checkpoint& checkpoint, const Weight& table) {
  const Scope head(checkpoint, "lm_head");
  const auto ties = [](const Json& config) { return config["tie_word_embeddings"].boolean_or(false); };
  const bool tied = ties(checkpoint.config()) || ties(checkpoint.config()["quantization_config"]);
  return tied && !head.has("weight") ? table : head.weight({table.rows, table.columns});
}

Value language_model_head(Value x, const Weight& weight) {
  return linear(chosen_rows(x), weight, {}, Precision::kInt8);
}

void expect_no_more_layers(const Scope& layers, Index count) {
  const Checkpoint& checkpoint = layers.checkpoint();
  const std::string prefix = (layers / count).prefix() + ".";
  const auto next = checkpoint.tensors().lower_bound(prefix);
  if (next == checkpoint.tensors().end() || !next->first.starts_with(prefix)) return;
  fail(
      "{}: config.json gives {} layers, but the weights go on with {}. Use the config and the weights of one and the "
      "same model",
      checkpoint.path().string(), count, next->first);
}

Activation read_activation(const Json& name, Activation fallback) {
  static const std::map<std::string, Activation> kByName = {
      {"gelu", Activation::kGelu},          {"gelu_python", Activation::kGelu},
      {"gelu_new", Activation::kGeluTanh},  {"gelu_pytorch_tanh", Activation::kGeluTanh},
      {"gelu_fast", Activation::kGeluTanh}, {"silu", Activation::kSilu},
      {"swish", Activation::kSilu},         {"relu", Activation::kRelu},
      {"linear", Activation::kNone}};
  if (!name) return fallback;
  const auto found = kByName.find(name.string());
  if (found == kByName.end()) {
    name.reject(fmt::format("is {:?}; gloam has gelu, gelu_new, gelu_pytorch_tanh, silu and relu", name.string()));
  }
  return found->second;
}

Index head_size_of(Index hidden_size, const Json& heads) {
  if (hidden_size % heads.size() != 0) heads.reject(fmt::format("does not divide the hidden size, {}", hidden_size));
  return hidden_size / heads.size();
}

}  // namespace gloam
