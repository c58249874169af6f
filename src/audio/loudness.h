// Where a stretch of sound is quiet and where it is not. Levels are judged against the stretch's own, so that very
// quiet speech counts as speech.
#pragma once

#include <vector>

#include "audio/source.h"

namespace gloam {

// Positions are in samples.
class Loudness {
 public:
  Loudness() = default;
  explicit Loudness(std::span<const float> samples);

  // True if it is silence, or a hum or hiss that never swells.
  bool is_silent() const;

  // Where the first sound between two positions starts, however faint. `from` if there is none.
  Index first_sound(Index from, Index to) const;

  // The level of each whole frame of this many samples, which is a multiple of 10 ms.
  std::vector<float> decibels(Index frame) const;

  // The middle of the best pause between two positions.
  Index quietest_point(Index from, Index to) const;

  // How many samples between two positions are about as loud as the speech.
  Index voiced_samples(Index from, Index to) const;

 private:
  double mean_power(Index first_frame, Index end_frame) const;

  Index samples_ = 0;
  std::vector<float> power_;  // Of each 10 ms.
  float voiced_power_ = 0;
};

}  // namespace gloam
