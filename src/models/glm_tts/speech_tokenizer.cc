#include "models/glm_tts/speech_tokenizer.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "models/layers/speech_encoder.h"
#include "weights/derived.h"

namespace gloam {
namespace {

constexpr Index kPooledFrames = 2;

// GLM-4-Voice's tokenizer has the same tensors, but is causal and pools by four.
SpeechEncoderConfig read_config(const Json& config) {
  const auto expect = [&](const char* key, Index wanted) {
    if (config[key].size() != wanted)
      config[key].reject(fmt::format("is {}, where GLM-TTS has {}", config[key].size(), wanted));
  };
  expect("num_mel_bins", kTokenizerMelBins);
  expect("quantize_vocab_size", kSpeechCodes);
  expect("pooling_kernel_size", kPooledFrames);
  expect("pooling_position", config["quantize_position"].size());
  if (config["pooling_type"].string_or("max") != "avg") config["pooling_type"].reject("is not avg, as in GLM-TTS");
  for (const char* key : {"encoder_causal_convolution", "encoder_causal_attention", "quantize_causal_encoder"}) {
    if (config[key].boolean_or(false)) config[key].reject("is true, where GLM-TTS has false");
  }
  SpeechEncoderConfig encoder = SpeechEncoderConfig::read_whisper(config);
  encoder.layers = config["quantize_position"].size();
  encoder.may_be_deeper = true;
  return encoder;
}

// The c with the least |x - c|² has the highest x · c - |c|² / 2.
Value nearness(Value x, const Weight& codebook) {
  const auto halved_squares = [codebook](Index /*index*/, std::span<float> out) {
    for (Index code = 0; code < codebook.rows; ++code) {
      const std::vector<float> row = codebook.read_rows(code, 1);
      out[code] = static_cast<float>(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / -2);
    }
  };
  return linear(x, codebook, weight_by_rows(codebook.name + ".squares", 1, codebook.rows, halved_squares),
                Precision::kF32);
}

}  // namespace

void check_speech_tokenizer_settings(const Json& config, const Json& preprocessor_config) {
  read_config(config);
  read_attention_block(config);
  for (const auto& [key, wanted] : {std::pair<const char*, double>("feature_size", kTokenizerMelBins),
                                    {"sampling_rate", 16000},
                                    {"n_fft", 400},
                                    {"hop_length", 160},
                                    {"padding_value", 0},
                                    {"dither", 0}}) {
    if (preprocessor_config[key].number_or(wanted) != wanted)
      preprocessor_config[key].reject(fmt::format("should be {}, as in GLM-TTS", wanted));
  }
  if (const Json side = preprocessor_config["padding_side"]; side.string_or("right") != "right")
    side.reject("should be \"right\", as in GLM-TTS");
}

Index read_attention_block(const Json& config) { return config["quantize_causal_block_size"].size_or(0); }

Tokens visible_frames(Index frames, Index real_frames, Index block) {
  Tokens visible(frames, static_cast<TokenId>(real_frames));
  for (Index frame = 0; block > 0 && frame < frames; ++frame)
    visible[frame] = static_cast<TokenId>(std::min(real_frames, round_up(frame + 1, block)));
  return visible;
}

void record_speech_tokenizer(const Checkpoint& checkpoint, Graph& graph) {
  const SpeechEncoderConfig config = read_config(checkpoint.config());
  const Scope encoder(checkpoint, "model.encoder");
  const Index size = config.hidden_size;
  const Value mel = graph.input("mel", "frames", config.mel_bins);
  const Value visible = graph.input_ids("visible", derived_space(mel, 1, kStemStride - 1, kStemStride));
  const Value pairs = fold(speech_encoder(config, encoder, mel, visible), kPooledFrames);
  const Value earlier = channels_of(pairs, 0, size);
  const Value pooled = named((earlier + channels_of(pairs, size, size)) * 0.5F, "pooled");
  graph.output("nearness", nearness(pooled, (encoder / "codebook").weight({kSpeechCodes, size})));
}

}  // namespace gloam
