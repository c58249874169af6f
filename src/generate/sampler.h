// Choosing the next token from logits.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "base/types.h"

namespace gloam {

// Applied in this order. The defaults are greedy.
struct Sampling {
  float temperature = 0;
  Index top_k = 0;  // 0 for no limit.
  float top_p = 1;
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

  // Among equal logits, the lowest id ranks first.
  TokenId choose(std::span<const float> logits);

 private:
  struct Candidate {
    float weight;
    TokenId id;
  };

  void weigh(std::span<const float> logits, float temperature);
  double total_weight() const;
  void keep_most_likely();
  TokenId draw();

  Sampling settings_;
  Uniform uniform_;
  std::deque<TokenId> recent_;
  std::vector<Candidate> candidates_;
};

// The same seed gives the same numbers everywhere.
Sampler::Uniform seeded_uniform(std::uint64_t seed);

// The highest value. It is NaN if any is.
float maximum(std::span<const float> values);

// log(sum(exp(values))).
float log_sum_exp(std::span<const float> values);

}  // namespace gloam
