#include "models/layers/layers.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "base/error.h"

namespace gloam {
namespace {

constexpr float kLayerNormEpsilon = 1e-5F;  // PyTorch's default; no config states it.
constexpr Index kMaxRotatedChannels = 4096;

// Llama 3 slows the waves that are longer than its original context, keeps the short ones, and blends in between.
float stretched_as_llama3(float frequency, const Json& rope) {
  const double waves = rope["original_max_position_embeddings"].number() * frequency / (2 * std::numbers::pi);
  const double low = rope["low_freq_factor"].number();
  const double kept = std::clamp((waves - low) / (rope["high_freq_factor"].number() - low), 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / rope["factor"].number()));
}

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

std::vector<float> read_rope_frequencies(const Json& config, Index rotated_channels) {
  if (rotated_channels < 2 || rotated_channels > kMaxRotatedChannels || rotated_channels % 2 != 0) {
    config.reject(fmt::format("rotates {} channels of each head, which is not an even number from 2 to {}",
                              rotated_channels, kMaxRotatedChannels));
  }
  const Json rope = config["rope_scaling"].otherwise(config["rope_parameters"]);
  const auto theta = static_cast<float>(rope["rope_theta"].otherwise(config["rope_theta"]).number_or(10000));
  const Json type_key = rope["rope_type"].otherwise(rope["type"]);
  const std::string type = type_key.string_or("default");
  if (type != "default" && type != "linear" && type != "llama3") {
    type_key.reject(fmt::format("is {:?}; gloam has default, linear and llama3", type));
  }
  const std::vector<Json> divisors = rope["divisors"].items();  // How a GGUF file states Llama 3's stretching.
  std::vector<float> frequencies;
  for (Index channel = 0; channel < rotated_channels; channel += 2) {
    // In single precision, as the reference computes it: the rounding shows at distant positions.
    float frequency = 1 / std::pow(theta, static_cast<float>(channel) / static_cast<float>(rotated_channels));
    if (type == "linear") frequency /= static_cast<float>(rope["factor"].number());
    if (type == "llama3") frequency = stretched_as_llama3(frequency, rope);
    if (channel / 2 < std::ssize(divisors)) frequency /= static_cast<float>(divisors[channel / 2].number());
    frequencies.push_back(frequency);
  }
  return frequencies;
}

}  // namespace gloam
