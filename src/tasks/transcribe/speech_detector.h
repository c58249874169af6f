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
    float level = -200;  // In dBFS.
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
