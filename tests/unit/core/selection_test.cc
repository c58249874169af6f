#include "backends/cpu/selection.h"

#include <limits>
#include <random>

#include "core/support.h"

namespace gloam::cpu {
namespace {

// The threshold by sorting, and then the two scans.
std::pair<std::vector<float>, float> plain_selection(const std::vector<float>& scores, std::size_t count) {
  std::vector<float> sorted = scores;
  std::ranges::sort(sorted, std::greater());
  const float threshold = sorted[count - 1];
  std::vector<float> positions;
  for (const bool ties : {false, true}) {
    for (std::size_t i = 0; i < scores.size() && positions.size() < count; ++i) {
      if (ties ? scores[i] == threshold : scores[i] > threshold) positions.push_back(static_cast<float>(i));
    }
  }
  return {positions, threshold};
}

TEST(Selection, EqualsThePlainOneAmongTiesAndSignedZeros) {
  using Limits = std::numeric_limits<float>;
  const std::array awkward = {0.0F,
                              -0.0F,
                              1.0F,
                              1 + Limits::epsilon(),
                              -1.0F,
                              Limits::denorm_min(),
                              -Limits::denorm_min(),
                              Limits::infinity(),
                              -Limits::infinity()};
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    std::vector<float> scores = random_values(2 + static_cast<Index>(random() % (seed % 100 == 0 ? 9000 : 90)), seed);
    const std::size_t kinds = 2 + random() % (awkward.size() - 1);
    for (float& score : scores) {
      if (random() % 4 < seed % 5) score = awkward.at(random() % kinds);
    }
    std::vector<float> positions(1 + random() % (scores.size() - 1));
    const float threshold = select_best(scores, positions);
    ASSERT_EQ(std::pair(positions, threshold), plain_selection(scores, positions.size())) << "seed " << seed;
  }
}

}  // namespace
}  // namespace gloam::cpu
