#include "models/whisper.h"

#include "base/error.h"
#include "models/speech_encoder.h"

namespace gloam {
namespace {

struct DecoderConfig {
  Index hidden_size;
  Index feed_forward_size;
  Index layers;
  Index head_size;
  Activation activation;
};

DecoderConfig read_decoder_config(const Json& config) {
  return {
      .hidden_size = config["d_model"].size(),
      .feed_forward_size = config["decoder_ffn_dim"].size(),
      .layers = layer_count(config["decoder_layers"]),
      .head_size = head_size_of(config["d_model"].size(), config["decoder_attention_heads"]),
      .activation = read_activation(config["activation_function"], Activation::kGelu),
  };
}

// The rows of x attend to those of `source`: x itself, or the encoder's states.
Value attend(const DecoderConfig& config, const Scope& module, Value x, Value source, KeyCache cache) {
  const Value queries = linear(module / "q_proj", x, config.hidden_size);
  const Value keys = linear(module / "k_proj", source, config.hidden_size, Bias::kWithout);
  const Value values = linear(module / "v_proj", source, config.hidden_size);
  return linear(module / "out_proj", attention(queries, keys, values, config.head_size, cache), config.hidden_size);
}

Value decoder_layer(const DecoderConfig& config, const Scope& layer, Value x, Value states) {
  Value normed = layer_norm(layer / "self_attn_layer_norm", x);
  x = x + attend(config, layer / "self_attn", normed, normed, KeyCache::kCausal);
  normed = layer_norm(layer / "encoder_attn_layer_norm", x);
  x = x + attend(config, layer / "encoder_attn", normed, states, KeyCache::kWriteOnce);
  normed = layer_norm(layer / "final_layer_norm", x);
  const Value expanded = activate(linear(layer / "fc1", normed, config.feed_forward_size), config.activation);
  return x + linear(layer / "fc2", expanded, config.hidden_size);
}

void record_encoder(const Checkpoint& checkpoint, Graph& graph) {
  const auto config = SpeechEncoderConfig::read_whisper(checkpoint.config());
  const Scope encoder(checkpoint, "model.encoder");
  const Value states = speech_encoder(config, encoder, graph.input("input_features", "frames", config.mel_bins));
  graph.output("encoder_hidden_states", layer_norm(encoder / "layer_norm", states));
}

void record_decoder(const Checkpoint& checkpoint, const ModelFacts& facts, Graph& graph) {
  const DecoderConfig config = read_decoder_config(checkpoint.config());
  const Scope decoder(checkpoint, "model.decoder");
  const Scope head(checkpoint, "proj_out");
  const Weight table = (decoder / "embed_tokens").weight({facts.vocabulary, config.hidden_size});
  const Value ids = graph.input_ids("decoder_input_ids", "tokens");
  const Value states = graph.input("encoder_hidden_states", "states", config.hidden_size);

  Value x = add_positions(embed(ids, table), (decoder / "embed_positions").weight({facts.context, config.hidden_size}));
  x = named(x, "inputs_embeds");
  for (Index index = 0; index < config.layers; ++index) {
    x = named(decoder_layer(config, decoder / "layers" / index, x, states), fmt::format("decoder.layers.{}", index));
  }
  expect_no_more_layers(decoder / "layers", config.layers);
  x = named(layer_norm(decoder / "layer_norm", x), "decoder.norm");
  graph.output("logits", language_model_head(x, head.has("weight") ? head.weight({table.rows, table.columns}) : table));
}

}  // namespace

ModelFacts whisper_facts(const Json& config) {
  return {
      .family = Family::kWhisper,
      .vocabulary = config["vocab_size"].size(),
      .context = config["max_target_positions"].size_or(448),
      .mel_bins = config["num_mel_bins"].size(),
      .frames_per_audio_row = kStemStride,
  };
}

void record_whisper(const Checkpoint& checkpoint, Model& model) {
  record_encoder(checkpoint, model.encoder.emplace("encoder"));
  record_decoder(checkpoint, model.facts, model.decoder);
}

}  // namespace gloam
