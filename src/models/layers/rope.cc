#include "models/layers/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <optional>

namespace gloam {
namespace {

constexpr Index kMaxRotatedChannels = 4096;
constexpr double kLongestContext = 1 << 24;

Json settings_of(const Json& config) { return config["rope_scaling"].otherwise(config["rope_parameters"]); }
// A `rope_scaling` that is added by hand to a config of transformers 5 does not repeat what `rope_parameters` holds.
Json setting_of(const Json& config, const char* key) {
  return config["rope_scaling"][key].otherwise(config["rope_parameters"][key]).otherwise(config[key]);
}
Json type_of(const Json& rope) { return rope["rope_type"].otherwise(rope["type"]); }

// Llama 3 slows the waves that are longer than its original context, keeps the short ones, and blends in between.
float stretched_as_llama3(float frequency, const Json& rope) {
  const double waves = rope["original_max_position_embeddings"].number() * frequency / (2 * std::numbers::pi);
  const double low = rope["low_freq_factor"].number();
  const double kept = std::clamp((waves - low) / (rope["high_freq_factor"].number() - low), 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / rope["factor"].number()));
}

// YaRN does the same by the pair's number: those that turn more than beta_fast times in the original context stay, and
// those that turn less than beta_slow times are slowed.
struct Yarn {
  Yarn(const Json& config, double theta, Index channels) {
    const Json rope = settings_of(config);
    const auto original = static_cast<double>(
        rope["original_max_position_embeddings"].otherwise(config["max_position_embeddings"]).size());
    factor = rope["factor"] ? rope["factor"].number()
                            : static_cast<double>(config["max_position_embeddings"].size()) / original;
    if (!(factor >= 1)) rope["factor"].reject("should be at least 1");
    context = static_cast<Index>(std::min(factor * original, kLongestContext));

    const auto sharpening = [&](double weight) { return 1 + 0.1 * weight * std::log(factor); };
    const double over = rope["mscale"].number_or(0);
    const double under = rope["mscale_all_dim"].number_or(0);
    magnitude = static_cast<float>(rope["attention_factor"].number_or(
        over != 0 && under != 0 ? sharpening(over) / sharpening(under) : sharpening(1)));

    const auto pair_that_turns = [&](double times) {
      return static_cast<double>(channels) * std::log(original / (times * 2 * std::numbers::pi)) /
             (2 * std::log(theta));
    };
    low = pair_that_turns(rope["beta_fast"].number_or(32));
    high = pair_that_turns(rope["beta_slow"].number_or(1));
    const bool truncates = rope["truncate"].boolean_or(true);
    low = std::max(truncates ? std::floor(low) : low, 0.0);
    high = std::min(truncates ? std::ceil(high) : high, static_cast<double>(channels - 1));
  }

  float stretched(float frequency, Index pair) const {
    const double slowed = std::clamp((static_cast<double>(pair) - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
    return static_cast<float>(frequency * (1 - slowed + slowed / factor));
  }

  double factor;
  Index context;
  float magnitude;
  double low;
  double high;
};

}  // namespace

RopeConfig RopeConfig::read(const Json& config, Index rotated_channels) {
  if (rotated_channels < 2 || rotated_channels > kMaxRotatedChannels || rotated_channels % 2 != 0) {
    config.reject(fmt::format("rotates {} channels of each head, which is not an even number from 2 to {}",
                              rotated_channels, kMaxRotatedChannels));
  }
  const Json rope = settings_of(config);
  const auto theta = static_cast<float>(setting_of(config, "rope_theta").number_or(10000));
  const Json type_key = type_of(rope);
  const std::string type = type_key.string_or("default");
  if (type != "default" && type != "linear" && type != "llama3" && type != "yarn") {
    type_key.reject(fmt::format("is {:?}; gloam has default, linear, llama3 and yarn", type));
  }
  const std::vector<Json> divisors = rope["divisors"].items();  // How a GGUF file states Llama 3's stretching.
  const std::optional<Yarn> yarn = type == "yarn" ? std::optional(Yarn(config, theta, rotated_channels)) : std::nullopt;
  std::vector<float> frequencies;
  for (Index channel = 0; channel < rotated_channels; channel += 2) {
    // In single precision, as the reference computes it: the rounding shows at distant positions.
    float frequency = 1 / std::pow(theta, static_cast<float>(channel) / static_cast<float>(rotated_channels));
    if (type == "linear") frequency /= static_cast<float>(rope["factor"].number());
    if (type == "llama3") frequency = stretched_as_llama3(frequency, rope);
    if (yarn) frequency = yarn->stretched(frequency, channel / 2);
    if (channel / 2 < std::ssize(divisors)) frequency /= static_cast<float>(divisors[channel / 2].number());
    frequencies.push_back(frequency);
  }
  return {frequencies, yarn ? yarn->magnitude : 1, yarn ? yarn->context : 0};
}

std::vector<float> read_rope_frequencies(const Json& config, Index rotated_channels) {
  if (const Json type = type_of(settings_of(config)); type.string_or("") == "yarn")
    type.reject("is \"yarn\", which gloam lacks for this model");
  return RopeConfig::read(config, rotated_channels).frequencies;
}

double rotated_share_of(const Json& config, double usual) {
  const Json share = setting_of(config, "partial_rotary_factor");
  if (!(share.number_or(usual) > 0 && share.number_or(usual) <= 1)) share.reject("should be above 0, and at most 1");
  return share.number_or(usual);
}

}  // namespace gloam
