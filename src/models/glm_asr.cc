// GLM-ASR: the speech encoder with RoPE, a projector, and a Llama whose placeholder tokens take the projected rows. It
// was published in two layouts: the current one of transformers, and the original one.
#include "base/error.h"
#include "models/layers/speech_encoder.h"
#include "models/llama.h"
#include "models/model.h"

namespace gloam {
namespace {

constexpr const char* kEncoderGraph = "audio_encoder";
constexpr TokenId kPublishedPlaceholder = 59260;
constexpr Index kPublishedMergeFactor = 4;

struct GlmAsrConfig {
  bool original_layout;
  SpeechEncoderConfig encoder;
  Index merge_factor;
  Activation projector_activation;
  LlamaConfig decoder;
  TokenId placeholder;
};

struct Modules {
  Scope encoder;
  Scope encoder_norm;
  Scope projector_in;
  Scope projector_out;
  Scope decoder;
  Scope head;
};

GlmAsrConfig read_current_config(const Json& config) {
  const Json audio = config["audio_config"];
  const Json heads = audio["num_attention_heads"];
  const Index hidden_size = audio["hidden_size"].size();
  const Index head_size = audio["head_dim"] ? audio["head_dim"].size() : head_size_of(hidden_size, heads);
  const double rotated_share =
      audio["rope_parameters"]["partial_rotary_factor"].otherwise(audio["partial_rotary_factor"]).number_or(0.5);
  if (rotated_share <= 0 || rotated_share > 1) audio["partial_rotary_factor"].reject("should be above 0 and at most 1");
  const Index feed_forward_size = audio["intermediate_size"].size();
  if (feed_forward_size % hidden_size != 0) audio["intermediate_size"].reject("is not a multiple of hidden_size");
  return {
      .original_layout = false,
      .encoder =
          {
              .mel_bins = audio["num_mel_bins"].size(),
              .hidden_size = hidden_size,
              .feed_forward_size = feed_forward_size,
              .layers = layer_count(audio["num_hidden_layers"]),
              .heads = heads.size(),
              .key_heads = audio["num_key_value_heads"].size_or(heads.size()),
              .head_size = head_size,
              .activation = read_activation(audio["hidden_act"], Activation::kGelu),
              .names = {"input_layernorm", "o_proj", "post_attention_layernorm", "mlp.fc1", "mlp.fc2"},
              .rope_frequencies =
                  read_rope_frequencies(audio, static_cast<Index>(static_cast<double>(head_size) * rotated_share)),
              .rope_pairing = Pairing::kHalves,
          },
      .merge_factor = feed_forward_size / hidden_size,  // No key states it.
      .projector_activation = read_activation(config["projector_hidden_act"], Activation::kGelu),
      .decoder = LlamaConfig::read(config["text_config"]),
      .placeholder = config["audio_token_id"] ? config["audio_token_id"].token() : kPublishedPlaceholder,
  };
}

GlmAsrConfig read_original_config(const Json& config) {
  if (config["adapter_type"].string_or("mlp") != "mlp") config["adapter_type"].reject("should be \"mlp\"");
  auto encoder = SpeechEncoderConfig::read_whisper(config["whisper_config"]);
  if (config["use_rope"].boolean_or(true)) {
    encoder.rope_frequencies = read_rope_frequencies(config["whisper_config"], encoder.head_size / 2);
    // The conversion to the current layout reorders the query and key rows instead, to the same effect.
    encoder.rope_pairing = Pairing::kAdjacent;
  }
  const Json pad = config["lm_config"]["pad_token_id"];
  return {
      .original_layout = true,
      .encoder = encoder,
      .merge_factor = config["merge_factor"].size_or(kPublishedMergeFactor),
      .projector_activation = read_activation(config["mlp_adapter_act"], Activation::kGelu),
      .decoder = LlamaConfig::read(config["lm_config"]),
      .placeholder = pad ? pad.token() : kPublishedPlaceholder,
  };
}

GlmAsrConfig read_config(const Json& config) {
  return config["whisper_config"] ? read_original_config(config) : read_current_config(config);
}

// Besides the published prefixes, these are the ones that transformers writes when it saves the model again.
Modules current_modules(const Checkpoint& checkpoint) {
  const Scope encoder = find_scope(checkpoint, {"audio_tower", "model.audio_tower"}, "conv1.weight");
  const Scope projector =
      find_scope(checkpoint, {"multi_modal_projector", "model.multi_modal_projector"}, "linear_1.weight");
  const Scope decoder = find_scope(
      checkpoint, {"language_model.model", "model.language_model", "language_model.model.model"}, "norm.weight");
  const Scope head = find_scope(checkpoint, {"language_model.lm_head", "lm_head"}, "weight");
  return {encoder, encoder / "norm", projector / "linear_1", projector / "linear_2", decoder, head};
}

Modules original_modules(const Checkpoint& checkpoint) {
  const Scope audio(checkpoint, "audio_encoder");
  return {audio / "whisper",      audio / "layer_norm",       audio / "adapting" / 0,
          audio / "adapting" / 2, Scope(checkpoint, "model"), Scope(checkpoint, "lm_head")};
}

// [frames, mel bins] -> [frames / 2 / merge factor, decoder's hidden]
Value audio_features(const GlmAsrConfig& config, const Modules& modules, Value mel) {
  const Value states = layer_norm(modules.encoder_norm, speech_encoder(config.encoder, modules.encoder, mel));
  const Value merged = fold(named(states, "encoder_hidden_states"), config.merge_factor);
  const Index hidden_size = config.decoder.hidden_size;
  const Value expanded = linear(modules.projector_in, merged, 2 * hidden_size, Bias::kWith, Precision::kInt8);
  return linear(modules.projector_out, activate(expanded, config.projector_activation), hidden_size, Bias::kWith,
                Precision::kInt8);
}

// The original layout keeps separate input rows for begin- and end-of-audio, the two ids after the placeholder.
Weight input_table(const GlmAsrConfig& config, const Checkpoint& checkpoint, const Weight& table) {
  const Scope markers(checkpoint, "audio_encoder.audio_bos_eos_token");
  if (!markers.has("weight")) return table;
  return with_rows_replaced(table, config.placeholder + 1, markers.weight({2, table.columns}));
}

AudioFacts audio_facts(Index mel_bins, Index merge_factor) {
  return {.encoder = kEncoderGraph,
          .mel_bins = mel_bins,
          .frames_per_row = kStemStride * merge_factor,
          .placeholder = "<|pad|>"};
}

void read_facts(const ModelFiles& files, ModelFacts& facts) {
  const GlmAsrConfig config = read_config(files.config());
  facts.vocabulary = config.decoder.vocabulary;
  facts.context = config.decoder.context;
  facts.audio = audio_facts(config.encoder.mel_bins, config.merge_factor);
  TokenFacts& tokens = facts.tokens;
  tokens.audio_placeholder = config.placeholder;
  tokens.bos.reset();                                              // The prompt has none.
  if (tokens.pad == tokens.audio_placeholder) tokens.pad.reset();  // Padding with it would claim audio rows.
}

void record(ModelFiles& files, Model& model) {
  const Checkpoint& checkpoint = files.checkpoint();
  const GlmAsrConfig config = read_config(checkpoint.config());
  const Modules modules = config.original_layout ? original_modules(checkpoint) : current_modules(checkpoint);
  const Weight table = llama_embedding_table(config.decoder, modules.decoder);
  const Weight head = modules.head.has("weight") ? modules.head.weight({table.rows, table.columns}) : table;

  Graph& encoder = model.add_graph(kEncoderGraph);
  const Value mel = encoder.input("input_features", "frames", config.encoder.mel_bins);
  encoder.output("audio_features", audio_features(config, modules, mel));

  Graph& embedding = model.add_graph(kEmbeddingGraph);
  const Value ids = embedding.input_ids("input_ids", "tokens");
  const Value audio = embedding.input("audio_features", "audio rows", table.columns);
  embedding.output("inputs_embeds",
                   splice(embed(ids, input_table(config, checkpoint, table)), ids, config.placeholder, audio));

  Graph& decoder = model.add_graph(kDecoderGraph);
  const Value embeds = decoder.input("inputs_embeds", "tokens", table.columns);
  decoder.output("logits", llama_logits(config.decoder, modules.decoder, head, embeds));
}

}  // namespace

Family glm_asr_family() {
  return {.name = "GLM-ASR",
          .architectures = {{"GlmAsrForConditionalGeneration", "glmasr"}, {"GlmasrModel", "Glmasr"}},
          .facts = {.task = Task::kTranscribe,
                    .graphs = {{.name = kEncoderGraph,
                                .file = "audio_encoder/model.onnx",
                                .usual_rows = kEncoderFrames,
                                .drops_padding = true},
                               {.name = kEmbeddingGraph, .file = "embedding/model.onnx", .stage = 1},
                               {.name = kDecoderGraph, .file = "decoder/model.onnx", .stage = 1}},
                    .audio = audio_facts(0, kPublishedMergeFactor)},
          .read_facts = read_facts,
          .record = record};
}

}  // namespace gloam
