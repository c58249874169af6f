#include "generate/drafter.h"

#include <algorithm>
#include <cmath>

namespace gloam {
namespace {

constexpr Index kTrialTokens = 24;
constexpr Index kStretchTokens = 256;
constexpr Index kMostTokensBehind = 64;  // While a draft model is not asked, it catches up in runs of this many.
constexpr Index kMostRows = 512;
constexpr float kLeastProbability = 0.4F;  // Of a guess by the draft model's own account.

}  // namespace

void DraftGovernor::record(Index tokens, double seconds) {
  tokens_ += tokens;
  seconds_ += seconds;
  if (tokens_ < (on_trial_ ? kTrialTokens : std::max(stretch_, kTrialTokens))) return;
  const double rate = static_cast<double>(tokens_) / seconds_;
  if (!on_trial_ || rate < rate_to_beat_) drafts_ = !drafts_;
  if (on_trial_) stretch_ = kStretchTokens;
  on_trial_ = !on_trial_;
  rate_to_beat_ = rate;
  tokens_ = 0;
  seconds_ = 0;
}

Tokens Drafter::follow(KvCache& cache, std::span<const TokenId> next_tokens, const Feed& states, Index most,
                       Watcher& watcher) {
  const Index wanted = std::min(most, depth());
  const Index seen = cache.length() + std::ssize(next_tokens);
  Sequence sequence{{Feed(next_tokens), states.slice(0, std::ssize(next_tokens))}, &cache, wanted > 0 ? 1 : 0};
  program_.run({&sequence, 1}, watcher);
  Tokens drafts;
  while (std::ssize(drafts) < wanted) {
    const auto [token, logit] = program_.logits(0, 0).best();
    if (std::isnan(logit)) break;
    drafts.push_back(token);
    if (std::ssize(drafts) == wanted) break;
    const Tensor own_state = program_.keep(program_.pass_on(0, 1));
    sequence = {{Feed(std::span(drafts).last(1)), Feed(own_state)}, &cache, 1, /*continues_draft=*/true};
    program_.run({&sequence, 1}, watcher);
  }
  cache.trim(seen);  // Rows made from its own states give way to those from the model's.
  return drafts;
}

Tokens Drafter::follow(KvCache& cache, std::span<const TokenId> tokens, Index most, Watcher& watcher) {
  const Index length = std::ssize(tokens);
  const Index wanted = std::min(most, depth());
  if (length + wanted > context_ || (wanted == 0 && length - cache.length() < kMostTokensBehind)) return {};
  const auto run = [&](std::span<const TokenId> next) {
    Tokens known(next.begin(), next.end());
    std::ranges::replace_if(known, [&](TokenId token) { return token >= vocabulary_; }, 0);
    const Sequence sequence{{Feed(std::span<const TokenId>(known))}, &cache, wanted > 0 ? 1 : 0};
    program_.run({&sequence, 1}, watcher);
  };
  cache.trim(std::min(cache.length(), length - 1));
  while (cache.length() < length) run(tokens.subspan(cache.length(), std::min(kMostRows, length - cache.length())));
  Tokens drafts;
  while (std::ssize(drafts) < wanted) {
    if (!drafts.empty()) run(std::span(drafts).last(1));
    Logits& logits = program_.logits(0, 0);
    const auto [token, logit] = logits.best();
    if (token >= vocabulary_ || !(std::exp(logit - logits.log_sum_exp()) >= kLeastProbability)) break;
    drafts.push_back(token);
  }
  cache.trim(length);
  return drafts;
}

}  // namespace gloam
