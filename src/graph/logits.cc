#include "graph/logits.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>

namespace gloam {
namespace {

// It is NaN if any is.
float maximum(std::span<const float> values) {
  // Independent lanes, so that the compiler may use vectors.
  constexpr std::size_t kLanes = 16;
  std::array<float, kLanes> highest;
  highest.fill(Logits::kNever);
  const std::size_t whole = values.size() / kLanes * kLanes;
  for (std::size_t start = 0; start < whole; start += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) highest[lane] = std::max(highest[lane], values[start + lane]);
  }
  for (const float value : values.subspan(whole)) highest[0] = std::max(highest[0], value);
  int invalid = 0;
  for (const float value : values) invalid |= static_cast<int>(std::isnan(value));
  return invalid != 0 ? std::numeric_limits<float>::quiet_NaN() : std::ranges::max(highest);
}

}  // namespace

void Logits::allow_only(Tokens tokens) {
  std::ranges::sort(tokens);
  Index next = 0;
  for (const TokenId token : tokens) {
    forbid(next, token);
    next = token + 1;
  }
  forbid(next, size());
}

void Logits::change(Index first, Index end, float addend, float penalty) {
  first = std::max<Index>(first, 0);
  end = std::min(end, size());
  if (first < end) apply({static_cast<TokenId>(first), static_cast<TokenId>(end), addend, penalty, 1 / penalty});
}

void HostLogits::apply(const LogitEdit& edit) {
  const std::span<float> range = values_.subspan(edit.first, edit.end - edit.first);
  if (edit.addend == kNever) return void(std::ranges::fill(range, kNever));
  for (float& logit : range) logit = logit * (logit < 0 ? edit.if_negative : edit.if_positive) + edit.addend;
}

void HostLogits::mask(std::span<const std::uint8_t> flags, const Tokens& spared) {
  std::vector<ScoredToken> kept;
  for (const TokenId token : spared) {
    if (token < size()) kept.push_back({token, at(token)});
  }
  const Index count = std::min(std::ssize(flags), size());
  float* values = values_.data();
  for (Index token = 0; token < count; ++token) values[token] = flags[token] != 0 ? values[token] : kNever;
  forbid(count, size());
  for (const auto [token, logit] : kept) values_[token] = logit;
}

ScoredToken HostLogits::best_of(Index first, Index end) {
  const std::span<float> range = values_.subspan(first, end - first);
  const float highest = maximum(range);
  return {static_cast<TokenId>(first + (std::ranges::find(range, highest) - range.begin())), highest};
}

float HostLogits::log_sum_exp_of(Index first, Index end) {
  const std::span<float> range = values_.subspan(first, end - first);
  const float highest = maximum(range);
  if (!std::isfinite(highest)) return highest;
  double sum = 0;
  for (const float logit : range) {
    if (logit - highest > kNegligible) sum += std::exp(logit - highest);
  }
  return highest + static_cast<float>(std::log(sum));
}

std::vector<ScoredToken> HostLogits::likeliest(Index count) {
  Tokens tokens(std::min(count, size()));
  const auto likelier = [&](TokenId a, TokenId b) { return at(a) != at(b) ? at(a) > at(b) : a < b; };
  std::ranges::partial_sort_copy(std::views::iota(0, static_cast<TokenId>(size())), tokens, likelier);
  std::vector<ScoredToken> scored;
  scored.reserve(tokens.size());
  for (const TokenId token : tokens) scored.push_back({token, at(token)});
  return scored;
}

TokenId HostLogits::draw(const Draw& draw) {
  weigh(draw.temperature);
  keep_most_likely(draw);
  std::erase_if(candidates_, [&](Candidate candidate) { return candidate.weight < draw.min_p; });
  double left = draw.uniform * total_weight();
  for (const Candidate& candidate : candidates_) {
    left -= candidate.weight;
    if (left < 0) return candidate.id;
  }
  return candidates_.back().id;
}

void HostLogits::weigh(float temperature) {
  const float highest = maximum(values_);
  candidates_.clear();
  candidates_.reserve(values_.size());
  for (TokenId id = 0; id < size(); ++id) {
    const float scaled = (values_[id] - highest) / temperature;
    if (scaled > kNegligible) candidates_.push_back({std::exp(scaled), id});
  }
}

double HostLogits::total_weight() const {
  double total = 0;
  for (const Candidate& candidate : candidates_) total += candidate.weight;
  return total;
}

// With a limit of either kind, the candidates end up in order of likelihood. Without, they stay in that of their ids.
void HostLogits::keep_most_likely(const Draw& draw) {
  const auto likelier = [](Candidate a, Candidate b) {
    return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
  };
  const double of_all = draw.top_p_of_all ? total_weight() : 0;
  if (draw.top_k > 0) {
    const Index kept = std::min(draw.top_k, std::ssize(candidates_));
    std::ranges::partial_sort(candidates_, candidates_.begin() + kept, likelier);
    candidates_.resize(kept);
  }
  if (draw.top_p >= 1) return;
  double missing = draw.top_p * (draw.top_p_of_all ? of_all : total_weight());
  // A heap yields the few that are kept without sorting the many that are not. They gather at the end.
  const auto less_likely = [&](Candidate a, Candidate b) { return likelier(b, a); };
  std::ranges::make_heap(candidates_, less_likely);
  auto kept = candidates_.end();
  do {
    std::pop_heap(candidates_.begin(), kept--, less_likely);
    missing -= kept->weight;
  } while (missing > 0 && kept != candidates_.begin());
  candidates_.erase(candidates_.begin(), kept);
  std::ranges::reverse(candidates_);
}

}  // namespace gloam
