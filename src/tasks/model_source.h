// From the name that a user gives to a model's files and graphs.
#pragma once

#include <string>

#include "base/json.h"
#include "models/model.h"

namespace gloam {

inline constexpr const char* kDefaultAsrModel = "zai-org/GLM-ASR-Nano-2512";

struct ModelSource {
  std::string model;     // A folder, a GGUF file, or a Hugging Face id.
  std::string revision;  // Empty for the pinned revision of a default model, and for "main" of any other.
  bool offline = false;
};

// Sees config.json before any weights are downloaded, and throws if they would be of no use.
using ConfigCheck = std::function<void(const Json& config)>;
void expect_known_model(const Json& config);

// The model's folder or file, downloaded if need be.
fs::path locate_model(const ModelSource& source, Watcher& watcher, const ConfigCheck& check = expect_known_model);

// Downloads what the revision names now, even if an older state of it is cached.
fs::path pull_model(const ModelSource& source, Watcher& watcher);

}  // namespace gloam
