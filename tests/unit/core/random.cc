#include "core/random.h"

#include <cmath>
#include <random>

namespace gloam {

std::vector<float> random_values(Index count, unsigned seed, float spread) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  return values;
}

Matrix random_matrix(Index rows, Index channels, unsigned seed, float spread) {
  return {random_values(rows * channels, seed, spread), channels};
}

Weight random_weight(const std::string& name, Index rows, Index columns) {
  const float spread = rows == 1 ? 1 : 1 / std::sqrt(static_cast<float>(columns));
  return weight_from(name, random_matrix(rows, columns, std::hash<std::string>()(name), spread));
}

}  // namespace gloam
