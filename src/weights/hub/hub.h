// Models by Hugging Face id, kept in huggingface_hub's own cache so that no program downloads them twice.
#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/file.h"
#include "weights/pinned_file.h"

namespace gloam {

struct HubRequest {
  std::string id;                 // "owner/name"
  std::string tag;                // If not empty, one of its GGUF files is meant, such as Q4_K_M, or one of its voices.
  std::string revision = "main";  // A branch, a tag or a commit.
  bool offline = false;           // HF_HUB_OFFLINE has the same effect.
  bool leaves_shards = false;     // Of a sharded checkpoint, fetch only the index, and no GGUF file at all.
  bool refresh = false;           // Ask the hub where a branch points now, even if the model is cached.
  std::optional<Index> memory;    // What a listed choice must fit in, if not all that is available.
  // Sees the snapshot's folder once the configs and tokenizer files are in it, before any weights are asked for. It
  // throws if those would be of no use.
  std::function<void(const fs::path& snapshot)> check_configs;
  // The same for the first part of a GGUF file, which it sees before the others are asked for, if it is small.
  std::function<void(const fs::path& part)> check_gguf;
  // A repository that has the first of these files or folders is not a transformers model: they are what is fetched.
  std::vector<std::string> parts;
  // If no other kind of repository will do, what to call the kind that has the parts: "a text-to-speech model".
  std::string needed_kind;
  std::string advice;  // Added to the notice of a download.
};

struct Origin {
  std::string id;
  std::string commit;
};

// The id of a model's folder in the cache, from its name.
std::optional<std::string> repository_id(const fs::path& folder);

// Where a folder of the cache came from. Nothing for any other folder.
std::optional<Origin> snapshot_origin(const fs::path& folder);

bool is_hub_id(std::string_view text);

// Piper's voices are named for their language, speaker and quality, as en_US-john-medium is.
bool is_voice_name(std::string_view tag);

// Returns the folder of one commit's files, whose name is that commit, or the GGUF file in it that a tag means. A
// cached model needs no network.
fs::path fetch_model(const HubRequest& request, Watcher& watcher);

// Where these files of a snapshot are. Those that the cache lacks are downloaded into `folder`, which is emptied of all
// else.
std::vector<fs::path> borrow_files(const fs::path& snapshot, const std::set<std::string>& names, const fs::path& folder,
                                   Watcher& watcher);

// Returns the file from any model of the cache that has it, or else downloads it. Any other content is refused.
fs::path fetch_pinned_file(const PinnedFile& file, bool offline, Watcher& watcher);

// The folder of every commit in the cache that has a config.json, whether or not the rest of its model is there.
std::vector<fs::path> cached_snapshots();

}  // namespace gloam
