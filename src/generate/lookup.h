// Drafts without a model: text that is being copied or edited goes on as it did the last time.
#pragma once

#include <span>

#include "base/types.h"

namespace gloam {

// One for each request. It learns how often its guesses hold, even those that were not run, so it falls silent where
// they do not and takes up again where they do.
class PromptLookup {
 public:
  // Call it with the whole sequence, each time that has grown. Returns at most `most` tokens to follow, each of which
  // is right with at least that chance.
  Tokens guess(std::span<const TokenId> tokens, Index most, double least_chance);

 private:
  void score(std::span<const TokenId> tokens);

  Tokens guessed_;  // What was last expected to follow, from position `guessed_at_` on,
  Index guessed_at_ = 0;
  Index matched_ = 0;  // because this many tokens before it had occurred before.
  double misses_ = 0;
  double expected_misses_ = 0;
};

}  // namespace gloam
