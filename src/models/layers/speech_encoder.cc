#include "models/layers/speech_encoder.h"

#include "base/error.h"
#include "models/layers/attention.h"

namespace gloam {
namespace {

constexpr Index kStemTaps = 3;

// The stem is a small share of the work, and its input is the signal itself, so it is never quantized.
Value stem_layer(const Scope& module, Value x, Index outputs, Index stride) {
  Weight weight = module.weight({outputs, x.channels(), kStemTaps});
  return activate(conv(x, {{std::move(weight), module.bias(outputs), Precision::kBf16}, kStemTaps, stride}),
                  Activation::kGelu);
}

Value feed_forward(const SpeechEncoderConfig& config, const Scope& layer, Value x) {
  const Value expanded = activate(linear(layer / config.names.expand, x, config.feed_forward_size), config.activation);
  return linear(layer / config.names.contract, expanded, config.hidden_size);
}

}  // namespace

SpeechEncoderConfig SpeechEncoderConfig::read_whisper(const Json& config) {
  const Index hidden_size = config["d_model"].size();
  const Json heads = config["encoder_attention_heads"];
  return {
      .mel_bins = config["num_mel_bins"].size(),
      .hidden_size = hidden_size,
      .feed_forward_size = config["encoder_ffn_dim"].size(),
      .layers = layer_count(config["encoder_layers"]),
      .heads = heads.size(),
      .key_heads = heads.size(),
      .head_size = head_size_of(hidden_size, heads),
      .activation = read_activation(config["activation_function"], Activation::kGelu),
      .position_table_rows = config["max_source_positions"].size_or(1500),
  };
}

Value speech_encoder(const SpeechEncoderConfig& config, const Scope& encoder, Value mel, Value visible) {
  Value x = stem_layer(encoder / "conv1", mel, config.hidden_size, /*stride=*/1);
  x = stem_layer(encoder / "conv2", x, config.hidden_size, kStemStride);

  Value angles;
  if (config.rope_frequencies.empty()) {
    x = add_positions(x, (encoder / "embed_positions").weight({config.position_table_rows, config.hidden_size}));
  } else {
    angles = rotary_angles(x, config.rope_frequencies);
  }
  x = named(x, "encoder.stem");

  const AttentionConfig attention{.heads = config.heads,
                                  .kv_heads = config.key_heads,
                                  .head_size = config.head_size,
                                  .query_value_bias = Bias::kWith,
                                  .key_bias = Bias::kWithout,
                                  .output_bias = Bias::kWith,
                                  .cache = CacheMode::kNone,
                                  .rope_pairing = config.rope_pairing,
                                  .output_name = config.names.attention_output};
  for (Index index = 0; index < config.layers; ++index) {
    const Scope layer = encoder / "layers" / index;
    const Value normed = layer_norm(layer / config.names.attention_norm, x);
    x = x + attention_block(attention, layer / "self_attn", normed, normed, angles, visible);
    x = x + feed_forward(config, layer, layer_norm(layer / config.names.feed_forward_norm, x));
    x = named(x, fmt::format("encoder.layers.{}", index));
  }
  if (!config.may_be_deeper) expect_no_more_layers(encoder / "layers", config.layers);
  return x;
}

}  // namespace gloam
