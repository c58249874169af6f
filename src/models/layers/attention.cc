#include "models/layers/attention.h"

namespace gloam {

Value attention_block(const AttentionConfig& config, const Scope& module, Value x, Value source, Value angles,
                      Value visible) {
  const Index head_size = config.head_size;
  Value queries = linear(module / "q_proj", x, config.heads * head_size, config.query_value_bias);
  Value keys = sensitive_linear(module / "k_proj", source, config.kv_heads * head_size, config.key_bias);
  const Value values =
      sensitive_linear(module / "v_proj", source, config.kv_heads * head_size, config.query_value_bias);
  if (const std::optional<float> epsilon = config.head_norm_epsilon) {
    queries = rms_norm(queries, (module / "q_norm").weight({head_size}), *epsilon);
    keys = rms_norm(keys, (module / "k_norm").weight({head_size}), *epsilon);
  }
  if (angles) {
    queries = rope(queries, angles, head_size, config.rope_pairing);
    keys = rope(keys, angles, head_size, config.rope_pairing);
  }
  if (!config.traced_as.empty()) {
    named(queries, config.traced_as + "queries");
    named(keys, config.traced_as + "keys");
  }
  const Value mixed = attention(queries, keys, values, head_size, config.cache, visible);
  return sensitive_linear(module / config.output_name, mixed, x.channels(), config.output_bias);
}

}  // namespace gloam
