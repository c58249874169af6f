// Choosing the next token from logits.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>

#include "graph/logits.h"

namespace gloam {

// Applied in this order. The defaults are greedy.
struct Sampling {
  float temperature = 0;
  Index top_k = 0;  // 0 for no limit.
  float top_p = 1;
  float min_p = 0;
  std::uint64_t seed = 0;

  // Repetition-aware sampling, as GLM-TTS does it: top_p is a share of all the probability, not of the top k's; and a
  // token that already fills `threshold` of the last `window` choices is drawn again, from all tokens at temperature 1.
  struct Repetition {
    Index window = 10;
    double threshold = 0.1;
  };
  std::optional<Repetition> repetition;
};

// One for each sequence, so that its tokens depend on its own seed alone.
class Sampler {
 public:
  // Gives numbers in [0, 1).
  using Uniform = std::function<double()>;

  explicit Sampler(const Sampling& settings);
  Sampler(const Sampling& settings, Uniform uniform) : settings_(settings), uniform_(std::move(uniform)) {}

  // Throws if the best logit is not finite.
  TokenId choose(Logits& logits);

 private:
  Sampling settings_;
  Uniform uniform_;
  std::deque<TokenId> recent_;
};

// The same seed gives the same numbers everywhere.
Sampler::Uniform seeded_uniform(std::uint64_t seed);

}  // namespace gloam
