// What GLM-TTS takes from a recording.
#pragma once

#include "runtime/loaded_model.h"
#include "tasks/speak/voice.h"

namespace gloam {

struct VoiceFeatures {
  Tokens codes;    // WhisperVQ's, 25 a second.
  Matrix mel;      // [frames, 80]
  Matrix speaker;  // CAM++'s, [1, 192], of length one.
};

// Samples at 16 kHz -> their codes. Each 30 s is encoded on its own.
Tokens speech_codes(LoadedModel& model, std::span<const float> samples, Watcher& watcher, const Tracer& tracer = {});

// Those of a voice with a name are kept in the disposable cache, and then neither network is loaded.
VoiceFeatures voice_features(const Voice& voice, LoadedModel& model, bool offline, Watcher& watcher);

// Removes what is cached under a voice's name.
void forget_features(const std::string& name);

}  // namespace gloam
