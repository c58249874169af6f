// Sorts windows of speech into speakers, and works out how many there are.
#pragma once

#include <span>
#include <vector>

#include "base/types.h"

namespace gloam {

inline constexpr Index kMostSpeakers = 26;

struct VoicePrint {
  double start = 0;
  double end = 0;
  std::vector<float> embedding;  // Of length one.
};

float likeness(std::span<const float> a, std::span<const float> b);

// The centre of each speaker's prints. With a `count` of 0, there are as many speakers as can be told apart, where
// `most_likeness` is SpeakerEncoder's.
std::vector<std::vector<float>> speaker_centres(std::span<const VoicePrint> prints, Index count, float most_likeness);

}  // namespace gloam
