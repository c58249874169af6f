// Whisper's encoder: a convolutional stem and a bidirectional transformer. GLM-ASR's is the same, but for its
// positions.
#pragma once

#include "models/layers/layers.h"

namespace gloam {

// The stem halves the frame rate.
inline constexpr Index kStemStride = 2;
inline constexpr Index kEncoderFrames = 3000;  // 30 s.

// What the modules are called. The defaults are Whisper's.
struct EncoderNames {
  const char* attention_norm = "self_attn_layer_norm";
  const char* attention_output = "out_proj";
  const char* feed_forward_norm = "final_layer_norm";
  const char* expand = "fc1";
  const char* contract = "fc2";
};

struct SpeechEncoderConfig {
  Index mel_bins;
  Index hidden_size;
  Index feed_forward_size;
  Index layers;
  Index heads;
  Index key_heads;
  Index head_size;
  Activation activation;
  EncoderNames names;
  bool may_be_deeper = false;  // The checkpoint may have further layers, which go unused.

  // Positions are either a table added after the stem, or rotations inside attention.
  Index position_table_rows = 0;
  std::vector<float> rope_frequencies;
  Pairing rope_pairing = Pairing::kHalves;

  // From a config with Whisper's keys.
  static SpeechEncoderConfig read_whisper(const Json& config);
};

// [frames, mel bins] -> [frames / 2, hidden], before the final norm, which each model keeps under a name of its own.
// `visible` is op::Attention's.
Value speech_encoder(const SpeechEncoderConfig& config, const Scope& encoder, Value mel, Value visible = {});

}  // namespace gloam
