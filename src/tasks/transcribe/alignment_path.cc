#include "tasks/transcribe/alignment_path.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

namespace gloam {
namespace {

// In logarithms. A pause competes with a letter that has about a seventh of the attention, and the stop inside a word
// should not be enough to start one.
constexpr float kPauseScore = -2;
constexpr float kPauseEntry = -2;
constexpr float kTailEntry = -6;

// A letter, or else a pause.
struct State {
  const Letter* letter = nullptr;

  bool is_optional() const { return letter == nullptr || letter->is_tail; }
  float entry() const { return letter == nullptr ? kPauseEntry : letter->is_tail ? kTailEntry : 0; }
};

}  // namespace

std::vector<std::pair<Index, Index>> align_letters(std::span<const Letter> letters, std::span<const float> silence) {
  std::vector<State> states;
  for (const Letter& letter : letters) {
    if (states.empty() || letter.word != states.back().letter->word) states.emplace_back();
    states.push_back({&letter});
  }
  states.emplace_back();

  // Viterbi: from one frame to the next, the path stays or moves on, past any states that are optional.
  const Index count = std::ssize(states);
  const Index frames = std::ssize(silence);
  std::vector<float> best(count, -std::numeric_limits<float>::infinity());
  best[0] = 0;
  std::vector<std::uint8_t> moves(frames * count);
  for (Index frame = 0; frame < frames; ++frame) {
    const float if_pause = std::log(silence[frame]) + kPauseScore;
    const float if_letter = std::log(1 - silence[frame]);
    for (Index state = count - 1; state >= 0; --state) {
      for (Index from = state - 1; from >= 0; --from) {
        if (const float score = best[from] + states[state].entry(); score > best[state]) {
          best[state] = score;
          moves[frame * count + state] = state - from;
        }
        if (!states[from].is_optional()) break;
      }
      const Letter* letter = states[state].letter;
      best[state] += letter == nullptr ? if_pause : if_letter + letter->scores[frame];
    }
  }

  std::vector<std::pair<Index, Index>> words(letters.back().word + 1);
  Index state = std::max_element(best.end() - (letters.back().is_tail ? 3 : 2), best.end()) - best.begin();
  for (Index frame = frames - 1; frame >= 0; state -= moves[frame-- * count + state]) {
    if (states[state].letter == nullptr) continue;
    auto& [first, end] = words[states[state].letter->word];
    first = frame;
    end = std::max(end, frame + 1);
  }
  return words;
}

}  // namespace gloam
