// From the name that a user gives to a model's files and graphs.
#pragma once

#include <string>

#include "base/json.h"
#include "models/model.h"

namespace gloam {

inline constexpr const char* kDefaultAsrModel = "zai-org/GLM-ASR-Nano-2512";
inline constexpr const char* kDefaultSpeechModel = "zai-org/GLM-TTS";

// GLM-TTS's download has no config of its own, so it is known by this file.
inline constexpr const char* kFlowFile = "flow/flow.pt";
inline constexpr const char* kSpeakerNetworkFile = "campplus.onnx";

struct ModelSource {
  std::string model;     // A folder, a GGUF file, or a Hugging Face id.
  std::string revision;  // Empty for the pinned revision of a default model, and for "main" of any other.
  bool offline = false;
};

// Sees config.json before any weights are downloaded, and throws if they would be of no use to the caller.
using ConfigCheck = std::function<void(const Json& config)>;

// The model's folder or file, downloaded if need be. No weights are downloaded for configs that gloam cannot run.
fs::path locate_model(const ModelSource& source, Watcher& watcher, const ConfigCheck& check = {});

// The same, but it does not download GLM-TTS.
fs::path locate_checkpoint(const ModelSource& source, Watcher& watcher, const ConfigCheck& check);

// The same, but it downloads nothing other than GLM-TTS.
fs::path locate_speech_model(const ModelSource& source, Watcher& watcher);

// GLM-TTS's CAM++, from its folder or else from the hub.
fs::path locate_speaker_network(const fs::path& model, bool offline, Watcher& watcher);

// Downloads what the revision names now, even if an older state of it is cached.
fs::path pull_model(const ModelSource& source, Watcher& watcher);

}  // namespace gloam
