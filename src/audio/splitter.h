// Cuts a recording of any length at its pauses, into pieces that an encoder can take.
#pragma once

#include <optional>
#include <vector>

#include "audio/source.h"

namespace gloam {

struct Piece {
  Index start = 0;  // In the recording.
  std::vector<float> samples;

  Index size() const { return std::ssize(samples); }
  Piece part(Index from, Index to) const { return {start + from, {samples.begin() + from, samples.begin() + to}}; }
};

// The pieces follow each other without gap or overlap, and none is longer than 30 s.
class Splitter {
 public:
  explicit Splitter(AudioSource& source) : source_(source) {}

  std::optional<Piece> next();

 private:
  AudioSource& source_;
  Piece ahead_;
};

}  // namespace gloam
