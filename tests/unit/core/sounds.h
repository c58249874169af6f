// Made-up sounds.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "audio/source.h"

namespace gloam {

inline std::vector<float> tone(Index samples, double hertz, double amplitude) {
  std::vector<float> result(samples);
  for (Index n = 0; n < samples; ++n) {
    result[n] = static_cast<float>(amplitude * std::sin(2 * std::numbers::pi * hertz * seconds_of(n)));
  }
  return result;
}

// Swells four times a second, as syllables do.
inline std::vector<float> babble(Index samples, double amplitude = 0.3) {
  std::vector<float> result = tone(samples, 440, amplitude);
  const std::vector<float> swell = tone(samples, 4, 0.4);
  for (Index n = 0; n < samples; ++n) result[n] *= 0.6F + swell[n];
  return result;
}

}  // namespace gloam
