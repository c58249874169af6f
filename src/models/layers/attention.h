// Multi-head attention with its four projections. Several query heads may share a KV head (GQA).
#pragma once

#include "models/layers/layers.h"

namespace gloam {

struct AttentionConfig {
  Index heads;
  Index kv_heads;
  Index head_size;
  Bias query_value_bias;
  Bias key_bias;
  Bias output_bias;
  CacheMode cache;
  Pairing rope_pairing = Pairing::kHalves;
  std::optional<float> head_norm_epsilon;  // If set, each head of the queries and the keys gets an RMS norm.
  const char* output_name = "o_proj";
  std::string traced_as;  // If set, traces show the queries and the keys, under this prefix.
};

// The rows of x attend to those of `source`, which is x itself or an encoder's states. With `angles`, queries and keys
// get RoPE. `visible` is op::Attention's.
Value attention_block(const AttentionConfig& config, const Scope& module, Value x, Value source, Value angles = {},
                      Value visible = {});

}  // namespace gloam
