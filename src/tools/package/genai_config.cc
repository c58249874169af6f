#include "tools/package/genai_config.h"

#include <nlohmann/json.hpp>

#include "audio/log_mel.h"
#include "onnx/lowering.h"

namespace gloam {
namespace {

std::string pattern(std::string_view when, const char* kind) { return fmt::format("{}%d.{}", when, kind); }

Document graph_entry(const Component& component, Index hidden_size, Index heads, Index layers) {
  return {{"filename", component.file.string()},
          {"hidden_size", hidden_size},
          {"head_size", hidden_size / heads},
          {"num_attention_heads", heads},
          {"num_key_value_heads", heads},
          {"num_hidden_layers", layers},
          {"session_options", {{"log_id", "onnxruntime-genai"}, {"provider_options", Document::array()}}}};
}

Document decoder_entry(const Json& config, const Component& decoder) {
  const Index heads = config["num_attention_heads"].otherwise(config["decoder_attention_heads"]).size();
  Document entry = graph_entry(decoder, config["hidden_size"].otherwise(config["d_model"]).size(), heads,
                               std::ssize(decoder.interface.outputs) / 2);
  const onnx::Port& cache = *decoder.interface.input(fmt::format("{}0.key", onnx::kPast));
  entry["num_key_value_heads"] = std::get<Index>(cache.shape[1]);
  entry["head_size"] = std::get<Index>(cache.shape[3]);
  entry["inputs"] = {{"input_ids", decoder.interface.inputs[0].name},
                     {"past_key_names", pattern(onnx::kPast, "key")},
                     {"past_value_names", pattern(onnx::kPast, "value")}};
  for (const std::string_view name : {onnx::kMask, onnx::kPositions}) {
    if (decoder.interface.input(name) != nullptr) entry["inputs"][name] = name;
  }
  entry["outputs"] = {{"logits", "logits"},
                      {"present_key_names", pattern(onnx::kPresent, "key")},
                      {"present_value_names", pattern(onnx::kPresent, "value")}};
  return entry;
}

void add_encoder(const Json& config, const Component& encoder, Document& model) {
  Document entry = graph_entry(encoder, config["d_model"].size(), config["encoder_attention_heads"].size(),
                               config["encoder_layers"].size());
  entry["inputs"] = {{"audio_features", "input_features"}};
  entry["outputs"] = {{"encoder_hidden_states", "encoder_hidden_states"},
                      {"cross_present_key_names", pattern(onnx::kPresent, "cross_key")},
                      {"cross_present_value_names", pattern(onnx::kPresent, "cross_value")}};
  model["encoder"] = entry;
  model["decoder"]["inputs"].update({{"cross_past_key_names", pattern(onnx::kPast, "cross_key")},
                                     {"cross_past_value_names", pattern(onnx::kPast, "cross_value")}});
}

}  // namespace

Document genai_config(const ModelFacts& facts, const Json& config, const Components& components) {
  const TokenFacts& tokens = facts.tokens;
  Document model = {{"type", facts.genai_type},
                    {"vocab_size", facts.vocabulary},
                    {"context_length", facts.context},
                    {"eos_token_id", tokens.eos},
                    {"pad_token_id", tokens.pad.value_or(tokens.eos[0])},
                    {"decoder", decoder_entry(config, components.at("decoder"))}};
  if (tokens.bos) model["bos_token_id"] = *tokens.bos;
  if (components.contains("encoder")) add_encoder(config, components.at("encoder"), model);
  return {{"model", model},
          {"search", {{"do_sample", false}, {"max_length", facts.context}, {"past_present_share_buffer", false}}}};
}

Document genai_audio_processor(const AudioFacts& audio) {
  Document sequence;
  const auto add = [&](const char* name, const char* type, const Document& attributes) {
    sequence.push_back({{"operation", {{"name", name}, {"type", type}, {"attrs", attributes}}}});
  };
  add("audio_decoder", "AudioDecoder", Document::object());
  add("STFT", "STFTNorm", {{"n_fft", kFrameSamples}, {"frame_length", kFrameSamples}, {"hop_length", kHopSamples}});
  add("log_mel_spectrogram", "LogMelSpectrum",
      {{"chunk_size", kWindowSamples / kSampleRate},
       {"hop_length", kHopSamples},
       {"n_fft", kFrameSamples},
       {"n_mel", audio.mel_bins}});
  return {{"feature_extraction", {{"sequence", sequence}}}};
}

}  // namespace gloam
