// The likeliest way to lay a text's letters over frames of sound, in order, with a pause allowed before each word.
#pragma once

#include <span>
#include <vector>

#include "base/types.h"

namespace gloam {

// `scores` is [letters, frames], in logarithms, with no more letters than frames. `word_of` has each letter's word,
// and `silence` the probability that each frame is a pause. Returns the first frame and the end of each word.
std::vector<std::pair<Index, Index>> align_letters(const Matrix& scores, std::span<const Index> word_of,
                                                   std::span<const float> silence);

}  // namespace gloam
