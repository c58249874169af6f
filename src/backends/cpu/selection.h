// The best-scored keys, found in linear time.
#pragma once

#include <span>

namespace gloam::cpu {

// Fills `positions`, which is shorter than `scores`, and returns the threshold T: the lowest score among them. Those
// above T come first and then those equal to it, each in ascending order. The two zeros are equal.
float select_best(std::span<const float> scores, std::span<float> positions);

}  // namespace gloam::cpu
