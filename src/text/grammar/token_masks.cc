#include "text/grammar/token_masks.h"

#include <algorithm>

namespace gloam {
namespace {

constexpr std::size_t kLongestShortToken = 16;
constexpr std::size_t kLongestToken = 1024;
constexpr std::size_t kMostMasks = 64;
constexpr std::size_t kMostSteps = 4'000'000;
constexpr std::int32_t kUnknown = -2;
constexpr std::int32_t kDead = -1;

}  // namespace

TokenTrie::TokenTrie(std::vector<std::string> tokens) : tokens_(std::move(tokens)) {
  std::array<Tokens, 2> by_length;
  for (TokenId token = 0; token < std::ssize(tokens_); ++token) {
    const std::size_t length = tokens_[token].size();
    if (length > 0 && length <= kLongestToken) by_length.at(length > kLongestShortToken ? 1 : 0).push_back(token);
  }
  short_tokens_ = trie_of(by_length[0]);
  long_tokens_ = trie_of(by_length[1]);
}

std::vector<TokenTrie::Node> TokenTrie::trie_of(Tokens order) const {
  const auto no_token = static_cast<TokenId>(tokens_.size());
  std::vector<Node> nodes;
  std::ranges::sort(order, {}, [&](TokenId token) -> const std::string& { return tokens_[token]; });
  std::vector<std::size_t> path;
  const auto climb_to = [&](std::size_t depth) {
    for (; path.size() > depth; path.pop_back()) nodes[path.back()].end = static_cast<std::int32_t>(nodes.size());
  };
  for (std::string_view previous; const TokenId token : order) {
    const std::string_view bytes = tokens_[token];
    // A token with the same bytes as another gets a last node of its own.
    climb_to(std::min<std::size_t>(std::ranges::mismatch(bytes, previous).in1 - bytes.begin(), bytes.size() - 1));
    while (path.size() < bytes.size()) {
      nodes.push_back(
          {0, no_token, static_cast<std::uint16_t>(path.size()), static_cast<std::uint8_t>(bytes[path.size()])});
      path.push_back(nodes.size() - 1);
    }
    nodes.back().token = token;
    previous = bytes;
  }
  climb_to(0);
  return nodes;
}

std::int32_t TokenMasks::row_of(Term term) {
  if (term == Term::kNothing) return kDead;
  const auto [place, is_new] = rows_.try_emplace(term, static_cast<std::int32_t>(steps_.size()));
  if (is_new) {
    steps_.resize(steps_.size() + grammar_.class_count(), kUnknown);
    steps_.push_back(static_cast<std::int32_t>(term));
  }
  return place->second;
}

std::span<const std::uint8_t> TokenMasks::allowed(Term place) {
  if (masks_.size() == kMostMasks) masks_.clear();
  if (steps_.size() > kMostSteps) steps_.clear(), rows_.clear();
  const Term nearby = grammar_.as_seen_within(place, kLongestShortToken);
  if (!masks_.contains(nearby)) {
    std::vector<std::uint8_t> mask(trie_.tokens_.size() + 1);
    mark_allowed(nearby, trie_.short_tokens_, mask);
    masks_[nearby] = std::move(mask);
  }
  mask_ = masks_[nearby];
  mark_allowed(place, trie_.long_tokens_, mask_);
  mask_.pop_back();
  if (std::ranges::find(mask_, 1) == mask_.end()) mask_.clear();
  return mask_;
}

void TokenMasks::mark_allowed(Term place, std::span<const TokenTrie::Node> nodes, std::vector<std::uint8_t>& mask) {
  const std::array<std::uint8_t, 256> classes = grammar_.classes();
  std::array<std::int32_t, kLongestToken + 1> rows{row_of(place)};  // At each depth of the path.
  for (std::size_t index = 0; index < nodes.size() && rows[0] != kDead;) {
    const TokenTrie::Node node = nodes[index];
    const std::int32_t row = rows[node.depth];
    std::int32_t next = steps_[row + classes[node.byte]];
    if (next == kUnknown) {
      next = row_of(grammar_.after(static_cast<Term>(steps_[row + grammar_.class_count()]), node.byte));
      steps_[row + classes[node.byte]] = next;
    }
    if (next == kDead) {
      index = node.end;
      continue;
    }
    mask[node.token] = 1;
    rows[node.depth + 1] = next;
    ++index;
  }
}

}  // namespace gloam
