// Several channels into one.
#pragma once

#include <span>
#include <vector>

#include "base/types.h"

namespace gloam {

// Appends the mean of a block's interleaved channels to `mono`. Where they cancel, as they do when a microphone is
// wired backwards, it appends the first strong channel instead.
void downmix(std::span<const float> interleaved, Index channels, std::vector<float>& mono);

}  // namespace gloam
