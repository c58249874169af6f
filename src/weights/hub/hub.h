// Models by Hugging Face id, kept in huggingface_hub's own cache so that no program downloads them twice.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/file.h"
#include "base/json.h"

namespace gloam {

struct HubRequest {
  std::string id;                 // "owner/name"
  std::string revision = "main";  // A branch, a tag or a commit.
  bool offline = false;           // HF_HUB_OFFLINE has the same effect.
  bool refresh = false;           // Ask the hub where a branch points now, even if the model is cached.
  // Sees config.json before any weights are fetched, and throws if they would be of no use.
  std::function<void(const Json& config)> check_config;
  // A repository that has the first of these files or folders is not a transformers model: they are what is fetched.
  std::vector<std::string> parts;
  bool needs_parts = false;  // No other kind of repository will do.
};

struct Origin {
  std::string id;
  std::string commit;
};

// Where a folder of the cache came from. Nothing for any other folder.
std::optional<Origin> snapshot_origin(const fs::path& folder);

bool is_hub_id(std::string_view text);

// Returns the folder of one commit's files, whose name is that commit. A cached model needs no network.
fs::path fetch_model(const HubRequest& request, Watcher& watcher);

}  // namespace gloam
