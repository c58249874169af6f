#include "generate/prefix.h"

#include <algorithm>

namespace gloam {
namespace {

constexpr Index kMostPrefixes = 32;

Index common_length(const Tokens& a, const Tokens& b) { return std::ranges::mismatch(a, b).in1 - a.begin(); }

}  // namespace

Index Prefix::reusable_for(const Tokens& prompt) const {
  const Index common = common_length(tokens, prompt);
  // The last token always runs, since its logits are needed. A draft layer's row depends on the token after it.
  if (!drafts_from_states) return std::min(common, std::ssize(prompt) - 1);
  return std::clamp<Index>(common - 1, 0, draft_cache->length());
}

void Prefix::trim(Index length) {
  cache->trim(length);
  if (draft_cache) draft_cache->trim(cache->length());
  tokens.resize(cache->length());
}

Prefix Prefix::fork(Index length) const {
  Prefix other{.cache = cache->fork(length), .drafts_from_states = drafts_from_states};
  if (draft_cache) other.draft_cache = draft_cache->fork(other.cache->length());
  other.tokens.assign(tokens.begin(), tokens.begin() + other.cache->length());
  return other;
}

void KeptPrefixes::add(Prefix prefix) {
  const auto starts = [](const Prefix& part, const Prefix& whole) {
    return common_length(part.tokens, whole.tokens) == std::ssize(part.tokens);
  };
  if (prefix.tokens.empty()) return;
  prefixes_.remove_if([&](const Prefix& other) { return starts(other, prefix); });
  prefixes_.push_front(std::move(prefix));
  Index tokens = 0;
  for (const Prefix& kept : prefixes_) tokens += std::ssize(kept.tokens);
  for (; prefixes_.size() > 1 && (tokens > most_tokens_ || std::ssize(prefixes_) > kMostPrefixes); prefixes_.pop_back())
    tokens -= std::ssize(prefixes_.back().tokens);
}

bool KeptPrefixes::drop_oldest() {
  if (prefixes_.empty()) return false;
  prefixes_.pop_back();
  return true;
}

const Prefix* KeptPrefixes::best_for(const Tokens& prompt) const {
  const auto best =
      std::ranges::max_element(prefixes_, {}, [&](const Prefix& kept) { return kept.reusable_for(prompt); });
  return best == prefixes_.end() ? nullptr : &*best;
}

}  // namespace gloam
