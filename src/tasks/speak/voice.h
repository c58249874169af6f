// A voice: a recording, and what is said in it.
#pragma once

#include <functional>
#include <string>

#include "audio/source.h"
#include "base/watcher.h"

namespace gloam {

inline constexpr Index kMaxRecordingBytes = 200'000'000;

struct Voice {
  std::string name;       // Empty unless it is saved, or the default.
  std::string recording;  // The bytes of its file.
  std::string file_name;
  // The seconds of the recording that are used, and their words.
  double start = 0;
  double end = 0;
  std::string transcript;

  Index created_at = 0;  // Unix time.
  std::string consent;
  std::string description;

  std::vector<float> samples(Index rate, Watcher& watcher) const;
};

// The words in some samples. Nothing if no recogniser is at hand, which it may only say if one is not `needed`.
using Hearing = std::function<std::optional<std::string>(std::span<const float> samples, bool needed)>;

// Cuts an overlong recording at a pause, and refuses a silent one. An empty transcript is supplied, and one that
// seems not to match gets a warning.
Voice make_voice(std::string recording, const std::string& file_name, const std::string& transcript,
                 const Hearing& hear, Watcher& watcher);

// The project's own sample.
Voice default_voice();

}  // namespace gloam
