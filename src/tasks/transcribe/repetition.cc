#include "tasks/transcribe/repetition.h"

#include <algorithm>

namespace gloam {
namespace {

// People do repeat themselves, so a loop is at least four turns, and more of them the shorter each is.
constexpr Index kLeastTurns = 4;
constexpr Index kLeastTokens = 32;

}  // namespace

std::optional<Index> length_without_loop(std::span<const TokenId> tokens) {
  const Index size = std::ssize(tokens);
  for (Index period = 1; period * kLeastTurns <= size; ++period) {
    Index start = size - period;
    while (start > 0 && tokens[start - 1] == tokens[start - 1 + period]) --start;
    if (size - start >= std::max(kLeastTurns * period, kLeastTokens)) return start + period;
  }
  return std::nullopt;
}

}  // namespace gloam
