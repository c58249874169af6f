#include "tasks/speak/noise.h"

#include <cmath>
#include <numbers>

#include "generate/sampler.h"

namespace gloam {

// Box and Muller's method, since the standard does not fix that of std::normal_distribution.
Noise seeded_noise(std::uint64_t seed) {
  return [seed](std::span<float> out) {
    const Sampler::Uniform uniform = seeded_uniform(seed);
    for (std::size_t i = 0; i < out.size(); i += 2) {
      const float radius = std::sqrt(-2 * std::log(static_cast<float>(1 - uniform())));
      const auto angle = static_cast<float>(2 * std::numbers::pi * uniform());
      out[i] = radius * std::cos(angle);
      if (i + 1 < out.size()) out[i + 1] = radius * std::sin(angle);
    }
  };
}

}  // namespace gloam
