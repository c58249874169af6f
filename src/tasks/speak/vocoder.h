// A mel to sound at 24 kHz.
#pragma once

#include "runtime/loaded_model.h"
#include "tasks/speak/noise.h"

namespace gloam {

class Vocoder {
 public:
  Vocoder(LoadedModel& model, Watcher& watcher);

  // One sample of the harmonic source for each of the sound's.
  std::vector<float> source(const Matrix& mel, const Noise& noise, Watcher& watcher);

  // The sound from `first_sample` on.
  std::vector<float> filter(const Matrix& mel, std::span<const float> source, Index first_sample, Watcher& watcher);

 private:
  std::unique_ptr<Program> pitch_;
  std::unique_ptr<Program> source_;
  std::unique_ptr<Program> filter_;
};

// The same speech, `speed` times as fast. Since the vocoder takes the pitch from each frame, that stays.
Matrix at_speed(const Matrix& mel, double speed);

}  // namespace gloam
