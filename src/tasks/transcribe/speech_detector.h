// Silero VAD: how likely each 32 ms of sound is to be speech.
#pragma once

#include "audio/piece.h"
#include "runtime/built_in.h"

namespace gloam {

class SpeechDetector {
 public:
  // What is remembered of one recording.
  struct Memory {
    std::vector<float> context = std::vector<float>(64);
    float level = -200;                                         // In dBFS,
    std::vector<float> recent = std::vector<float>(16, level);  // as are those of the last half second's steps.
    std::vector<bool> fresh_starts;  // For each step of the latest samples, whether the level started afresh.
    Matrix state;
  };

  SpeechDetector(int threads, Watcher& watcher);

  // A probability for each step of the recording's next samples. Only its last step may be short.
  std::vector<float> detect(std::span<const float> samples, Memory& memory, Watcher& watcher);

 private:
  // Two rows for each step: for the sound as it is, and levelled.
  Matrix features_of(std::span<const float> samples, Memory& memory, Watcher& watcher);

  BuiltInProgram spectrum_;
  BuiltInProgram encoder_;
  BuiltInProgram step_;
};

}  // namespace gloam
