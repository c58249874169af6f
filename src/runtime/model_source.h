// From the name that a user gives to a model's files and graphs.
#pragma once

#include <string>

#include "base/json.h"
#include "models/facts.h"

namespace gloam {

inline constexpr const char* kDefaultAsrModel = "zai-org/GLM-ASR-Nano-2512";
inline constexpr const char* kDefaultSpeechModel = "zai-org/GLM-TTS";

struct ModelSource {
  std::string model;     // A folder, a GGUF file, or a Hugging Face id, which may end in a tag such as :Q4_K_M.
  std::string revision;  // Empty for the pinned revision of a default model, and for "main" of any other.
  bool offline = false;
  bool leaves_shards = false;   // Of a sharded checkpoint, only the index is downloaded.
  std::optional<Index> memory;  // The user's bound, if any, by which a list of files says what fits.

  // Another model that the same command needs, such as a draft model or an aligner.
  ModelSource beside(std::string other) const {
    return {.model = std::move(other), .offline = offline, .memory = memory};
  }
};

// Sees config.json before any weights are downloaded, and throws if they would be of no use to the caller.
using ConfigCheck = std::function<void(const Json& config)>;

// The model's folder or file, downloaded if need be. No weights are downloaded for configs that gloam cannot run, nor
// for a model that is not for the task, if one is given.
fs::path locate_model(const ModelSource& source, Watcher& watcher, Task task = Task::kNone,
                      const ConfigCheck& check = {});

// True if the model is one ONNX file, as a Piper voice is. Nothing is downloaded to find that out.
bool names_a_network(const ModelSource& source);
// The same for a GGUF file, by its name or its tag.
bool names_a_gguf(const ModelSource& source);

// One of a model's companions, from its folder or else from the hub.
fs::path locate_companion(const fs::path& model, const PinnedFile& companion, bool offline, Watcher& watcher);

// Downloads what the revision names now, even if an older state of it is cached.
fs::path pull_model(const ModelSource& source, Watcher& watcher);

}  // namespace gloam
