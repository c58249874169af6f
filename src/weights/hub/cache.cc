#include "weights/hub/cache.h"

#include <algorithm>
#include <map>

#include "weights/hub/gguf_choices.h"
#include "weights/hub/hub.h"
#include "weights/hub/settings.h"

namespace gloam {
namespace {

// Links to files count, and links to folders are not followed.
std::set<fs::path> files_under(const fs::path& folder) {
  std::set<fs::path> files;
  std::error_code unreadable;
  for (const fs::directory_entry& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied, unreadable)) {
    if (entry.is_regular_file(unreadable)) files.insert(entry.path());
  }
  return files;
}

std::set<fs::path> targets_of(const std::set<fs::path>& files) {
  std::set<fs::path> targets;
  for (const fs::path& file : files) targets.insert(fs::weakly_canonical(file));
  return targets;
}

Index size_of(const std::set<fs::path>& files) {
  Index bytes = 0;
  for (const fs::path& file : targets_of(files)) bytes += static_cast<Index>(fs::file_size(file));
  return bytes;
}

void add_repository(const fs::path& repository, const std::string& id, std::map<std::string, CachedModel>& models) {
  std::set<fs::path> rest = files_under(repository / "snapshots");
  std::set<fs::path> snapshots;
  std::error_code absent;
  for (const fs::path& snapshot : fs::directory_iterator(repository / "snapshots", absent)) {
    snapshots.insert(snapshot);
    std::map<std::string, Index> names;
    for (const fs::path& file : files_under(snapshot)) names[file.lexically_relative(snapshot)] = 0;
    std::vector<GgufChoice> choices = gguf_choices(names);
    for (const auto& [name, unused] : names) {
      const fs::path path = name;
      if (path.extension() != ".onnx" || !is_voice_name(path.stem().string())) continue;
      choices.push_back({.tag = path.stem(), .parts = {name, name + ".json", path.parent_path() / "MODEL_CARD"}});
    }
    for (const GgufChoice& choice : choices) {
      CachedModel& model = models[id + ":" + choice.tag];
      for (const std::string& part : choice.parts) model.files.insert(rest.extract(snapshot / part));
      model = {id + ":" + choice.tag, repository, model.files, model.files, size_of(model.files)};
    }
  }
  for (const fs::path& blob : files_under(repository / "blobs")) {
    if (blob.extension() == ".incomplete") rest.insert(blob);
  }
  if (!rest.empty()) models[id] = {id, repository, rest, snapshots, size_of(rest)};
}

}  // namespace

std::vector<CachedModel> cached_models() {
  std::map<std::string, CachedModel> by_name;
  std::error_code absent;
  for (const fs::path& repository : fs::directory_iterator(HubSettings::from_environment().cache, absent)) {
    if (const std::optional<std::string> id = repository_id(repository)) add_repository(repository, *id, by_name);
  }
  std::vector<CachedModel> models;
  models.reserve(by_name.size());
  for (auto& [name, model] : by_name) models.push_back(std::move(model));
  return models;
}

Index remove_cached(const CachedModel& model) {
  const fs::path cache = fs::canonical(model.repository.parent_path());
  std::set<fs::path> blobs = targets_of(model.files);
  for (const fs::path& file : model.files) {
    if (fs::is_symlink(file)) fs::remove(file);
  }
  // Data sets and spaces may link to the shared store too.
  for (const fs::path& repository : fs::directory_iterator(cache)) {
    for (const fs::path& file : files_under(repository / "snapshots")) {
      if (fs::is_symlink(file)) blobs.erase(fs::weakly_canonical(file));
    }
  }
  // The repository's folder may be a link to another disk.
  const fs::path own = fs::canonical(model.repository);
  std::erase_if(blobs, [&](const fs::path& blob) {
    return !stays_inside(blob.lexically_relative(cache)) && !stays_inside(blob.lexically_relative(own));
  });
  const Index freed = size_of(blobs);
  for (const fs::path& blob : blobs) fs::remove(blob);
  const auto is_partial = [](const fs::path& blob) { return blob.extension() == ".incomplete"; };
  if (files_under(own / "snapshots").empty() && std::ranges::none_of(files_under(own / "blobs"), is_partial))
    fs::remove_all(model.repository);
  return freed;
}

}  // namespace gloam
