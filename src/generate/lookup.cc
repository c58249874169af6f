#include "generate/lookup.h"

#include <algorithm>

namespace gloam {
namespace {

constexpr Index kLongestMatch = 32;
constexpr Index kLongestGuess = 7;  // With the token before them, they fill whole tiles.
constexpr double kMemory = 0.97;    // Of the record, after each token that was guessed.

// The longer the text has repeated itself, the likelier it is to go on doing so.
double usual_miss(Index matched) { return 1.5 / static_cast<double>(matched + 1); }

}  // namespace

void PromptLookup::score(std::span<const TokenId> tokens) {
  for (Index i = 0; i < std::min(std::ssize(guessed_), std::ssize(tokens) - guessed_at_); ++i) {
    const bool missed = guessed_[i] != tokens[guessed_at_ + i];
    misses_ = kMemory * misses_ + (missed ? 1 : 0);
    expected_misses_ = kMemory * expected_misses_ + usual_miss(matched_ + i);
    if (missed) break;
  }
}

Tokens PromptLookup::guess(std::span<const TokenId> tokens, Index most, double least_chance) {
  score(tokens);
  // The latest of the longest earlier matches of the sequence's end.
  const Index length = std::ssize(tokens);
  Index follows = length;
  matched_ = 0;
  for (Index end = length - 1; end > 0 && matched_ < kLongestMatch; --end) {
    Index count = 0;
    while (count < std::min(end, kLongestMatch) && tokens[end - 1 - count] == tokens[length - 1 - count]) ++count;
    if (count <= matched_) continue;
    matched_ = count;
    follows = end;
  }
  guessed_.clear();
  guessed_at_ = length;
  // A match that overlaps the end is a loop, whose guesses go on from themselves.
  for (Index i = 0; matched_ > 0 && i < kLongestGuess; ++i)
    guessed_.push_back(tokens[follows + i % (length - follows)]);

  const double record = (misses_ + 1) / (expected_misses_ + 1);
  Index count = 0;
  for (double chance = 1; count < std::min(most, std::ssize(guessed_)); ++count) {
    chance *= 1 - record * usual_miss(matched_ + count);
    if (chance < least_chance) break;
  }
  return {guessed_.begin(), guessed_.begin() + count};
}

}  // namespace gloam
