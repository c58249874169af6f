#include "models/speech_encoder.h"

#include "base/error.h"

namespace gloam {
namespace {

constexpr Index kStemTaps = 3;

// The stem is a small share of the work, and its input is the signal itself, so it is never quantized.
Value stem_layer(const Scope& module, Value x, Index outputs, Index stride) {
  Weight weight = module.weight({outputs, x.channels(), kStemTaps});
  return activate(conv(x, {{std::move(weight), module.bias(outputs), Precision::kBf16}, kStemTaps, stride}),
                  Activation::kGelu);
}

Value self_attention(const SpeechEncoderConfig& config, const Scope& module, Value x, Value angles, Value visible) {
  const Index head_size = config.head_size;
  Value queries = linear(module / "q_proj", x, config.heads * head_size);
  Value keys = linear(module / "k_proj", x, config.key_heads * head_size, Bias::kWithout);
  const Value values = linear(module / "v_proj", x, config.key_heads * head_size);
  if (angles) {
    queries = rope(queries, angles, head_size, config.rope_pairing);
    keys = rope(keys, angles, head_size, config.rope_pairing);
  }
  const Value mixed = attention(queries, keys, values, head_size, KeyCache::kNone, visible);
  return linear(module / config.names.attention_output, mixed, config.hidden_size);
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

  for (Index index = 0; index < config.layers; ++index) {
    const Scope layer = encoder / "layers" / index;
    x = x + self_attention(config, layer / "self_attn", layer_norm(layer / config.names.attention_norm, x), angles,
                           visible);
    x = x + feed_forward(config, layer, layer_norm(layer / config.names.feed_forward_norm, x));
    x = named(x, fmt::format("encoder.layers.{}", index));
  }
  if (!config.may_be_deeper) expect_no_more_layers(encoder / "layers", config.layers);
  return x;
}

}  // namespace gloam
