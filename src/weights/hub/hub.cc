#include "weights/hub/hub.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "base/error.h"
#include "weights/hub/checkpoints.h"
#include "weights/hub/repository.h"
#include "weights/hub/tagged_files.h"

namespace gloam {
namespace {

// In order of name. A folder that is absent or cannot be read has none.
std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code unreadable;
  return {fs::directory_iterator(folder, unreadable), fs::directory_iterator()};
}

}  // namespace

std::optional<std::string> repository_id(const fs::path& folder) {
  std::string id = folder.filename();
  if (!id.starts_with(kRepositoryPrefix)) return std::nullopt;
  id.erase(0, kRepositoryPrefix.size());
  if (const std::size_t dashes = id.find("--"); dashes != std::string::npos) id.replace(dashes, 2, "/");
  return id;
}

std::optional<Origin> snapshot_origin(const fs::path& folder) {
  const fs::path path = fs::canonical(folder);
  const std::optional<std::string> id = repository_id(path.parent_path().parent_path());
  if (!id || !is_hex(path.filename().string(), kCommitDigits)) return std::nullopt;
  return Origin{*id, path.filename()};
}

bool is_hub_id(std::string_view text) {
  const auto is_name = [](std::string_view part) {
    const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
    return !part.empty() && part[0] != '.' && std::ranges::all_of(part, allowed);
  };
  const std::size_t slash = text.find('/');
  return slash != std::string_view::npos && is_name(text.substr(0, slash)) && is_name(text.substr(slash + 1));
}

bool is_voice_name(std::string_view tag) {
  return std::ranges::any_of(std::array{"-x_low", "-low", "-medium", "-high"},
                             [&](const char* quality) { return tag.ends_with(quality); });
}

fs::path fetch_model(const HubRequest& request, Watcher& watcher) {
  if (!is_hub_id(request.id))
    fail<UsageError>("{:?} is not a Hugging Face id, such as openai/whisper-base", request.id);
  if (!stays_inside(request.revision)) fail<UsageError>("{:?} is not a branch, a tag or a commit", request.revision);
  Repository repository(request, watcher);
  if (request.tag.empty()) return fetch_checkpoint(repository, watcher);
  return is_voice_name(request.tag) ? fetch_voice(repository, watcher) : fetch_gguf(repository);
}

std::vector<fs::path> borrow_files(const fs::path& snapshot, const std::set<std::string>& names, const fs::path& folder,
                                   Watcher& watcher) {
  const std::optional<Origin> origin = snapshot_origin(snapshot);
  if (!origin) fail("{} is not a snapshot of the Hugging Face cache", snapshot.string());
  const HubRequest request{.id = origin->id, .revision = origin->commit};
  Repository repository(request, watcher);
  std::vector<fs::path> paths;
  std::map<std::string, RemoteFile> missing;
  for (const std::string& name : names) {
    if (fs::exists(paths.emplace_back(repository.snapshot(origin->commit) / name))) continue;
    const RemoteFile remote = repository.describe(origin->commit, name);
    paths.back() = folder / remote.hash;
    missing[remote.hash] = remote;
  }
  make_folders(folder);
  for (const fs::path& old : entries_of(folder)) {
    if (!missing.contains(old.stem())) fs::remove(old);  // The stem is that of a partial download too.
  }
  for (const auto& [hash, remote] : missing) download(remote, folder / hash, repository.client());
  return paths;
}

fs::path fetch_pinned_file(const PinnedFile& file, bool offline, Watcher& watcher) {
  const HubRequest request{.id = file.id, .revision = file.commit, .offline = offline};
  Repository repository(request, watcher);
  // A large file's blob is named by its SHA-256, whichever model and commit brought it.
  std::vector<fs::path> places = {repository.snapshot(file.commit) / file.name};
  for (const fs::path& model : entries_of(repository.settings().cache)) places.push_back(model / "blobs" / file.sha256);
  for (const fs::path& place : places) {
    if (std::error_code absent; std::cmp_equal(fs::file_size(place, absent), file.size)) return place;
  }
  if (!repository.offline_cause().empty())
    fail("it is not in the cache, and {} forbids fetching it", repository.offline_cause());
  const RemoteFile remote = repository.describe(file.commit, file.name);
  if (remote.hash != file.sha256 || remote.size != file.size) {
    fail("{} is not the expected file: it has {} bytes and the hash {}, in place of {} bytes and {}", remote.url,
         remote.size, remote.hash, file.size, file.sha256);
  }
  repository.install_all(file.commit, {remote});
  return places[0];
}

std::vector<fs::path> cached_snapshots() {
  std::vector<fs::path> snapshots;
  for (const fs::path& model : entries_of(HubSettings::from_environment().cache)) {
    if (!model.filename().string().starts_with(kRepositoryPrefix)) continue;
    for (const fs::path& snapshot : entries_of(model / "snapshots")) {
      if (std::error_code unreadable; fs::exists(snapshot / "config.json", unreadable)) snapshots.push_back(snapshot);
    }
  }
  return snapshots;
}

}  // namespace gloam
