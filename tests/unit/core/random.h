// Random inputs and weights.
#pragma once

#include "weights/weight.h"

namespace gloam {

// The same seed gives the same values.
std::vector<float> random_values(Index count, unsigned seed, float spread = 1);
Matrix random_matrix(Index rows, Index channels, unsigned seed, float spread = 1);
// Scaled so that a product keeps its input's size. The name is the seed.
Weight random_weight(const std::string& name, Index rows, Index columns);

}  // namespace gloam
