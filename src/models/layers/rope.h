// The settings of rotary position embeddings (RoPE), and the ways of stretching them over a longer context.
#pragma once

#include <vector>

#include "base/json.h"

namespace gloam {

struct RopeConfig {
  std::vector<float> frequencies;  // One for each pair of channels that turns.
  float magnitude = 1;             // YaRN sharpens attention by scaling queries and keys.
  Index stretched_context = 0;     // With YaRN.

  static RopeConfig read(const Json& config, Index rotated_channels);
};

// The same, for a model that gives YaRN another meaning, and so refuses it.
std::vector<float> read_rope_frequencies(const Json& config, Index rotated_channels);

// The share of each head's channels that turn.
double rotated_share_of(const Json& config, double usual);

}  // namespace gloam
