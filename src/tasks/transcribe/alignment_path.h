// The best way to lay a text's letters, in order, over the frames of its sound.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "base/types.h"

namespace gloam {

struct Letter {
  Index word = 0;
  bool is_tail = false;       // It stands for the drawn-out end of its word, which most words lack.
  std::vector<float> scores;  // For each frame, in logarithms.
};

// The first frame of each word, and the one after its last. `silence` is the probability of a pause in each frame, and
// pauses lie only between words. Every letter but a tail takes a frame at least, so there must be enough of them.
std::vector<std::pair<Index, Index>> align_letters(std::span<const Letter> letters, std::span<const float> silence);

}  // namespace gloam
