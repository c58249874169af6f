// Choosing the next token from logits.
#pragma once

#include <cstdint>
#include <random>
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
};

// One for each sequence, so that its tokens depend on its own seed alone.
class Sampler {
 public:
  explicit Sampler(const Sampling& settings) : settings_(settings), random_(settings.seed) {}

  // Among equal logits, the lowest id ranks first.
  TokenId choose(std::span<const float> logits);

 private:
  struct Candidate {
    float weight;
    TokenId id;
  };

  void keep_most_likely();

  Sampling settings_;
  std::mt19937_64 random_;
  std::vector<Candidate> candidates_;
};

// The highest value. It is NaN if any is.
float maximum(std::span<const float> values);

// log(sum(exp(values))).
float log_sum_exp(std::span<const float> values);

}  // namespace gloam
