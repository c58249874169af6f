// Is pushed sound with the detector's verdicts, and packs the speech in it into pieces that an encoder can take.
#pragma once

#include <optional>

#include "audio/piece.h"

namespace gloam {

class SpeechPacker {
 public:
  // One probability for each step of the samples. Only the recording's last step may be short.
  void add(std::span<const float> samples, std::span<const float> probabilities);
  // The recording has ended.
  void finish();

  // A piece that is as full as it can be; after finish(), also whatever is left.
  std::optional<Piece> take_full();
  // For live sound: all up to the latest pause that seems to end a sentence.
  std::optional<Piece> take_settled();

  // What has not been taken yet.
  const Piece& held() const { return held_; }

 private:
  void add_step(std::span<const float> samples, float probability);
  void close_stretch();
  void drop_step(Index index);
  Piece take(Index cut);

  Piece held_;
  Index position_ = 0;
  std::optional<Index> stretch_start_;  // In the recording, of the stretch of speech that is under way.
  Index speech_steps_ = 0;              // Its steps that were likely speech,
  Index sure_steps_ = 0;                // and those that were beyond doubt.
  Index quiet_steps_ = 0;               // Since the last that was speech.
  bool finished_ = false;
};

}  // namespace gloam
