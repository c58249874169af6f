// Whisper: the speech encoder, and a decoder that attends to its states.
#include "base/error.h"
#include "models/layers/attention.h"
#include "models/layers/speech_encoder.h"
#include "models/model.h"

namespace gloam {
namespace {

constexpr const char* kEncoderGraph = "encoder";
constexpr Index kUsualContext = 448;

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

Value attend(const DecoderConfig& config, const Scope& module, Value x, Value source, CacheMode cache,
             const std::string& traced_as = "") {
  const Index heads = config.hidden_size / config.head_size;
  return attention_block({.heads = heads,
                          .kv_heads = heads,
                          .head_size = config.head_size,
                          .query_value_bias = Bias::kWith,
                          .key_bias = Bias::kWithout,
                          .output_bias = Bias::kWith,
                          .cache = cache,
                          .output_name = "out_proj",
                          .traced_as = traced_as},
                         module, x, source);
}

Value decoder_layer(const DecoderConfig& config, const Scope& layer, Value x, Value states, const std::string& name) {
  Value normed = layer_norm(layer / "self_attn_layer_norm", x);
  x = x + attend(config, layer / "self_attn", normed, normed, CacheMode::kCausal);
  normed = layer_norm(layer / "encoder_attn_layer_norm", x);
  x = x + attend(config, layer / "encoder_attn", normed, states, CacheMode::kWriteOnce, name + ".cross_");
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
    const std::string name = fmt::format("decoder.layers.{}", index);
    x = named(decoder_layer(config, decoder / "layers" / index, x, states, name), name);
  }
  expect_no_more_layers(decoder / "layers", config.layers);
  x = named(layer_norm(decoder / "layer_norm", x), "decoder.norm");
  graph.output("logits", language_model_head(x, head.has("weight") ? head.weight({table.rows, table.columns}) : table));
}

AudioFacts audio_facts(Index mel_bins) {
  return {.encoder = kEncoderGraph,
          .mel_bins = mel_bins,
          .frames_per_row = kStemStride,
          .writes_timestamps = true,
          .mistakes_chinese = true};
}

void read_facts(const ModelFiles& files, ModelFacts& facts) {
  const Json config = files.config();
  read_decoder_config(config);
  facts.vocabulary = config["vocab_size"].size();
  facts.context = config["max_target_positions"].size_or(kUsualContext);
  facts.audio = audio_facts(SpeechEncoderConfig::read_whisper(config).mel_bins);
}

void record(ModelFiles& files, Model& model) {
  record_encoder(files.checkpoint(), model.add_graph(kEncoderGraph));
  record_decoder(files.checkpoint(), model.facts, model.add_graph(kDecoderGraph));
}

}  // namespace

Family whisper_family() {
  return {.name = "Whisper",
          .architectures = {{"WhisperForConditionalGeneration", "whisper"}},
          .facts = {.task = Task::kTranscribe,
                    .graphs = {{.name = kEncoderGraph, .file = "encoder/model.onnx", .usual_rows = kEncoderFrames},
                               {.name = kDecoderGraph, .file = "decoder/model.onnx", .stage = 1}},
                    .context = kUsualContext,
                    .genai_type = "whisper",
                    .audio = audio_facts(0)},
          .read_facts = read_facts,
          .record = record};
}

}  // namespace gloam
