#include "tasks/transcribe/alignment_path.h"

#include <cmath>
#include <cstdint>
#include <limits>

namespace gloam {
namespace {

// In logarithms. A pause competes with a letter that has about a seventh of the attention, and the stop inside a word
// should not be enough to start one.
constexpr float kPauseScore = -2;
constexpr float kPauseEntry = -2;
constexpr Index kPause = -1;

}  // namespace

std::vector<std::pair<Index, Index>> align_letters(const Matrix& scores, std::span<const Index> word_of,
                                                   std::span<const float> silence) {
  std::vector<Index> states;  // Letters, and pauses.
  for (Index letter = 0; letter < scores.rows; ++letter) {
    if (letter == 0 || word_of[letter] != word_of[letter - 1]) states.push_back(kPause);
    states.push_back(letter);
  }
  states.push_back(kPause);

  // Viterbi: from one frame to the next, the path stays, moves on, or skips a pause.
  const Index count = std::ssize(states);
  std::vector<float> best(count, -std::numeric_limits<float>::infinity());
  best[0] = 0;
  std::vector<std::uint8_t> moves(scores.channels * count);
  for (Index frame = 0; frame < scores.channels; ++frame) {
    const float if_pause = std::log(silence[frame]) + kPauseScore;
    const float if_letter = std::log(1 - silence[frame]);
    for (Index state = count - 1; state >= 0; --state) {
      const auto consider = [&](std::uint8_t move, float score) {
        if (score <= best[state]) return;
        best[state] = score;
        moves[frame * count + state] = move;
      };
      const bool is_pause = states[state] == kPause;
      if (state >= 1) consider(1, best[state - 1] + (is_pause ? kPauseEntry : 0));
      if (state >= 2 && states[state - 1] == kPause) consider(2, best[state - 2]);
      best[state] += is_pause ? if_pause : if_letter + scores.row(states[state])[frame];
    }
  }

  std::vector<std::pair<Index, Index>> words(word_of.back() + 1);
  Index state = best[count - 1] > best[count - 2] ? count - 1 : count - 2;
  for (Index frame = scores.channels - 1; frame >= 0; state -= moves[frame-- * count + state]) {
    if (states[state] == kPause) continue;
    auto& [first, end] = words[word_of[states[state]]];
    first = frame;
    end = std::max(end, frame + 1);
  }
  return words;
}

}  // namespace gloam
