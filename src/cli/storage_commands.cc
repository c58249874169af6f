// The commands that are about what lies on disk: list and remove.
#include <fmt/ranges.h>

#include <algorithm>

#include "backends/packed_file.h"
#include "base/ascii.h"
#include "base/system.h"
#include "cli/commands.h"
#include "runtime/short_names.h"
#include "weights/hub/cache.h"

namespace gloam::cli {
namespace {

std::set<fs::path> packed_copies(const std::set<fs::path>& openings) {
  std::set<fs::path> copies;
  for (const fs::path& opening : openings)
    std::ranges::copy(packed_files(gloam_cache_folder(), fs::weakly_canonical(opening)),
                      std::inserter(copies, copies.end()));
  return copies;
}

template <class Paths>
Index size_of(const Paths& files) {
  Index bytes = 0;
  for (const fs::path& file : files) {
    std::error_code gone;
    const auto size = static_cast<Index>(fs::file_size(file, gone));
    bytes += gone ? 0 : size;
  }
  return bytes;
}

Index remove_files(const std::set<fs::path>& files) {
  const Index bytes = size_of(files);
  for (const fs::path& file : files) fs::remove(file);
  return bytes;
}

// `name` is in lower case. Without a tag, it means all of a repository's.
std::vector<CachedModel> downloads_of(const std::string& name) {
  std::vector<CachedModel> models = cached_models();
  std::erase_if(models,
                [&](const CachedModel& model) { return !(ascii_lower(model.name) + ":").starts_with(name + ":"); });
  return models;
}

}  // namespace

int list_command(Terminal& terminal) {
  struct Row {
    std::string name;
    Index downloaded;
    Index packed;
  };
  std::vector<Row> rows;
  Index unclaimed = size_of(packed_files(gloam_cache_folder(), ""));
  for (const CachedModel& model : cached_models())
    unclaimed -= rows.emplace_back(model.name, model.bytes, size_of(packed_copies(model.openings))).packed;
  if (unclaimed > 0) rows.push_back({"(models in folders of your own)", 0, unclaimed});
  std::error_code absent;
  if (const Index prompts = size_of(fs::directory_iterator(gloam_cache_folder() / "prompts", absent)); prompts > 0)
    rows.push_back({"(the prompt cache)", 0, prompts});
  if (rows.empty()) return terminal.note("no model is downloaded; try gloam pull whisper-base"), 0;

  std::size_t width = 0;
  for (const Row& row : rows) width = std::max(width, row.name.size());
  const auto shown = [](Index bytes) { return bytes > 0 ? format_bytes(bytes) : "-"; };
  terminal.print(fmt::format("{:{}}  {:>10}  {:>8}\n", "MODEL", width, "DOWNLOADED", "PACKED"));
  for (const Row& row : rows)
    terminal.print(fmt::format("{:{}}  {:>10}  {:>8}\n", row.name, width, shown(row.downloaded), shown(row.packed)));
  return 0;
}

int remove_command(const std::string& given, bool only_packed, Terminal& terminal) {
  if (fs::exists(given)) {
    terminal.note(fmt::format("freed {} of packed copies; {} itself is yours to delete",
                              format_bytes(remove_files(packed_copies({given}))), given));
    return 0;
  }
  const std::string name = ascii_lower(full_model_name(given));
  const std::vector<CachedModel> models = downloads_of(name);
  if (models.empty()) {
    // A short tag may have fetched a file with a longer one, but nothing is deleted on a guess.
    std::vector<std::string> others;
    for (const CachedModel& other : downloads_of(name.substr(0, name.find(':')))) others.push_back(other.name);
    if (others.empty()) fail("{} is not downloaded; gloam list shows what is", given);
    fail("{} is not downloaded under that name. Of its repository, gloam list shows {}", given,
         fmt::join(others, ", "));
  }
  for (const CachedModel& model : models) {
    const Index packed = remove_files(packed_copies(model.openings));
    terminal.note(
        fmt::format("freed {} of {}", format_bytes(packed + (only_packed ? 0 : remove_cached(model))), model.name));
  }
  return 0;
}

}  // namespace gloam::cli
