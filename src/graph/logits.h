// One row of logits. It is changed and asked about where it lies, so a GPU never has to hand over the whole row.
#pragma once

#include <limits>
#include <span>
#include <vector>

#include "base/types.h"

namespace gloam {

struct ScoredToken {
  TokenId token;
  float logit;
};

// A random choice among the tokens that top_k, and then top_p, leave.
struct Draw {
  double uniform;  // In [0, 1).
  float temperature = 1;
  Index top_k = 0;  // 0 for no limit.
  float top_p = 1;
  bool top_p_of_all = false;  // top_p is a share of all the probability, and not of the top k's.
  float min_p = 0;            // Last, tokens with less than this share of the likeliest's probability are left out.
};

// Each logit of [first, end) is multiplied by the factor for its sign, and then gains the addend.
struct LogitEdit {
  TokenId first;
  TokenId end;
  float addend = 0;
  float if_negative = 1;
  float if_positive = 1;
};

// Among equal logits, the lowest id ranks first. Changes to tokens beyond the row are ignored.
class Logits {
 public:
  static constexpr float kNever = -std::numeric_limits<float>::infinity();
  // A million tokens this far below the best would together change a sum by less than a float resolves.
  static constexpr float kNegligible = -30;

  virtual ~Logits() = default;

  virtual Index size() const = 0;

  void add(Index token, float addend) { change(token, token + 1, addend, 1); }
  // Moves the logit down by this factor, whatever its sign.
  void penalize(Index token, float factor) { change(token, token + 1, 0, factor); }
  void forbid(Index token) { forbid(token, token + 1); }
  void forbid(Index first, Index end) { change(first, end, kNever, 1); }
  void allow_only(Tokens tokens);
  // Forbids each token whose flag is 0, and those beyond the flags, except for the `spared`.
  virtual void mask(std::span<const std::uint8_t> flags, const Tokens& spared) = 0;

  virtual float at(TokenId token) = 0;
  // Its logit is NaN if any in the range is.
  virtual ScoredToken best_of(Index first, Index end) = 0;
  virtual float log_sum_exp_of(Index first, Index end) = 0;
  ScoredToken best() { return best_of(0, size()); }
  float log_sum_exp() { return log_sum_exp_of(0, size()); }

  // These two need a best logit that is finite.
  virtual std::vector<ScoredToken> likeliest(Index count) = 0;
  virtual TokenId draw(const Draw& draw) = 0;

 protected:
  virtual void apply(const LogitEdit& edit) = 0;

 private:
  void change(Index first, Index end, float addend, float penalty);
};

// A row in the process's own memory.
class HostLogits : public Logits {
 public:
  explicit HostLogits(std::span<float> values = {}) : values_(values) {}

  // Moves on to another row, and keeps its working memory.
  HostLogits& over(std::span<float> values) {
    values_ = values;
    return *this;
  }

  Index size() const override { return std::ssize(values_); }
  float at(TokenId token) override { return values_[token]; }
  void mask(std::span<const std::uint8_t> flags, const Tokens& spared) override;
  ScoredToken best_of(Index first, Index end) override;
  float log_sum_exp_of(Index first, Index end) override;
  std::vector<ScoredToken> likeliest(Index count) override;
  TokenId draw(const Draw& draw) override;

 private:
  struct Candidate {
    float weight;
    TokenId id;
  };

  void apply(const LogitEdit& edit) override;
  void weigh(float temperature);
  double total_weight() const;
  void keep_most_likely(const Draw& draw);

  std::span<float> values_;
  std::vector<Candidate> candidates_;
};

}  // namespace gloam
