// Short windows of speech -> vectors that lie close together for one speaker.
#pragma once

#include "audio/filter_bank.h"
#include "audio/source.h"
#include "runtime/built_in.h"

namespace gloam {

inline constexpr Index kVoiceWindow = 16 * kSampleRate / 10;

class SpeakerEncoder {
 public:
  // `file` is an ONNX model that takes Kaldi's filter bank, as CAM++ does. If it is empty, the network is
  // Resemblyzer's.
  SpeakerEncoder(const fs::path& file, int threads, Watcher& watcher);

  // [windows, kVoiceWindow] -> rows of length one.
  Matrix embed(const Matrix& windows, Watcher& watcher);

  // Two groups of windows are two speakers if they are less alike than this, measured against each one's own windows.
  float most_likeness() const { return network_ ? 0.6F : 0.925F; }

 private:
  Matrix by_resemblyzer(BuiltInProgram& step, const Matrix& windows, Watcher& watcher) const;
  Matrix by_network(const Matrix& windows, Watcher& watcher) const;

  Device device_;
  std::unique_ptr<Network> network_;
  std::optional<BuiltInProgram> resemblyzer_;
};

}  // namespace gloam
