// Up to 30 s of a recording, which may skip the stretches that have no speech.
#pragma once

#include <optional>
#include <vector>

#include "audio/source.h"

namespace gloam {

// Speech is detected in steps of 32 ms.
inline constexpr Index kStepSamples = 512;

struct SoundStep {
  Index origin = 0;        // Where it starts in the recording.
  float probability = 0;   // The detector's, that it is speech.
  bool is_speech = false;  // After smoothing.
  bool is_sure = false;    // It is part of a stretch of speech that the detector had no doubt of.
};

// Positions are in samples, from the start of the piece.
struct Piece {
  std::vector<float> samples;
  std::vector<SoundStep> steps;  // The last may be short.

  Index size() const { return std::ssize(samples); }
  const SoundStep& step_at(Index position) const {
    return steps[std::clamp<Index>(position / kStepSamples, 0, std::ssize(steps) - 1)];
  }

  // It is cut at the starts of steps.
  Piece part(Index from, Index to) const;

  Index speech_between(Index from, Index to) const;
  bool is_sure_between(Index from, Index to) const;
  // If the detector was sure of none of its speech, but there is much of it, all of that counts as sure.
  void believe_if_long();
  // The span without the silence at its ends, or the scraps that it has there of its neighbours' speech.
  std::pair<Index, Index> speech_within(Index from, Index to) const;
  // The middle of the best pause between two positions.
  Index best_pause(Index from, Index to) const;

  // The middle of the pause across which the level of speech jumps the most, if that is so far that a model would not
  // make out the fainter side.
  std::optional<Index> jump_in_level() const;

  // A span's start and end on the recording's own timeline, in seconds.
  std::pair<double, double> in_recording(Index from, Index to) const;
};

}  // namespace gloam
