#include "weights/hub/checkpoints.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "base/json.h"
#include "weights/checkpoint.h"
#include "weights/hub/tagged_files.h"

namespace gloam {
namespace {

// What gloam reads besides the weights. A model need not have them all.
constexpr std::array kSideFiles = {"config.json",           "generation_config.json", "tokenizer.json",
                                   "tokenizer_config.json", "chat_template.jinja",    "preprocessor_config.json",
                                   "processor_config.json"};

bool is_in_parts(const Repository& repository, const std::string& commit) {
  const std::vector<std::string>& parts = repository.request().parts;
  return !parts.empty() && fs::exists(repository.snapshot(commit) / parts[0]);
}

bool has_weights(const Repository& repository, const std::string& commit) {
  if (repository.is_unfinished(commit)) return false;
  const fs::path folder = repository.snapshot(commit);
  if (!is_in_parts(repository, commit)) return fs::exists(folder / "config.json") && has_all_weight_files(folder);
  return std::ranges::all_of(repository.request().parts, [&](const std::string& part) {
    return fs::exists(folder / part / "config.json") ? has_all_weight_files(folder / part) : fs::exists(folder / part);
  });
}

void fetch_and_check(Repository& repository, const std::string& commit, const std::set<std::string>& side_files) {
  repository.fetch_files(commit, side_files);
  if (const auto& check = repository.request().check_configs) check(repository.snapshot(commit));
}

void fetch_unindexed(Repository& repository, const std::string& commit, const std::set<std::string>& weights) {
  if (!has_weights(repository, commit)) repository.mark_unfinished(commit);
  repository.fetch_files(commit, weights);
}

[[noreturn]] void fail_as_no_checkpoint(const Repository& repository, const Listing& listing) {
  const auto is_gguf = [](const std::string& name) { return name.ends_with(".gguf"); };
  if (std::ranges::any_of(std::views::keys(listing.files), is_gguf))
    fail_with_ggufs(repository, repository.list(listing.commit, /*with_sizes=*/true), "holds GGUF files");
  fail(
      "{} does not publish config.json with {}, which gloam needs. Choose a repository in the transformers format, "
      "or one of GGUF files",
      repository.request().id, kWeightsFile);
}

void pull_whole(Repository& repository, const Listing& listing) {
  const std::string& commit = listing.commit;
  std::set<std::string> container;
  if (!listing.has(kWeightsFile))
    std::ranges::copy_if(std::views::keys(listing.files), std::inserter(container, container.end()), is_container_file);
  const bool sharded = !listing.has(kWeightsFile) && container.empty();
  if (!listing.has("config.json") || (sharded && !listing.has(kWeightsIndexFile)))
    fail_as_no_checkpoint(repository, listing);

  std::set<std::string> side_files;
  for (const char* name : kSideFiles) {
    if (listing.has(name)) {
      side_files.insert(name);
    } else {
      repository.mark_absent(commit, name);
    }
  }
  fetch_and_check(repository, commit, side_files);
  if (!container.empty()) return fetch_unindexed(repository, commit, container);

  const fs::path folder = repository.snapshot(commit);
  if (!Json::read_if_present(folder / "config.json")["quantization_config"]) repository.warn_of_size(std::nullopt);
  if (sharded) repository.fetch_files(commit, {kWeightsIndexFile});
  if (!sharded || !repository.request().leaves_shards) repository.fetch_files(commit, weight_files(folder));
}

void pull_parts(Repository& repository, const Listing& listing) {
  const HubRequest& request = repository.request();
  std::set<std::string> side_files;
  std::set<std::string> weights;
  for (const std::string& part : request.parts) {
    bool found = false;
    for (const std::string& name : std::views::keys(listing.files)) {
      if ((name != part && !name.starts_with(part + "/")) || !stays_inside(name) || name.ends_with(".py")) continue;
      (is_side_file(name) ? side_files : weights).insert(name);
      found = true;
    }
    if (!found) fail("{} publishes {} but not {}, which gloam needs too", request.id, request.parts[0], part);
  }
  fetch_and_check(repository, listing.commit, side_files);
  fetch_unindexed(repository, listing.commit, weights);
}

// Resolves `revision` once, fetches what that commit lacks here, and only then moves the branch to it.
fs::path pull(Repository& repository, const std::string& revision) {
  const Listing listing = repository.list(revision);
  if (listing.has("voices.json")) fail_with_voices(repository, listing, "holds many voices");
  const std::vector<std::string>& parts = repository.request().parts;
  const bool in_parts = !parts.empty() && listing.has(parts[0]);
  repository.expect_needed_kind(in_parts);
  in_parts ? pull_parts(repository, listing) : pull_whole(repository, listing);
  repository.mark_finished(listing.commit);
  repository.move_branch(listing.commit);
  return repository.snapshot(listing.commit);
}

// Another program may have fetched only the files that it needed.
void add_missing_side_files(Repository& repository, const std::string& commit) {
  const auto is_settled = [&](const char* name) { return repository.is_settled(commit, name); };
  if (is_in_parts(repository, commit) || std::ranges::all_of(kSideFiles, is_settled)) return;
  // With its tokenizer the model can run, so a hub that is down must not hold it up.
  if (fs::exists(repository.snapshot(commit) / "tokenizer.json")) repository.client().stop_retrying();
  pull(repository, commit);
}

}  // namespace

fs::path fetch_checkpoint(Repository& repository, Watcher& watcher) {
  const HubRequest& request = repository.request();
  const std::optional<std::string> cached = repository.cached_commit();
  const bool usable = cached && has_weights(repository, *cached);
  if (usable) repository.expect_needed_kind(is_in_parts(repository, *cached));
  if (usable && !repository.offline_cause().empty()) return repository.snapshot(*cached);
  repository.expect_online();
  if (request.refresh || !usable) return pull(repository, request.revision);
  try {
    add_missing_side_files(repository, *cached);
  } catch (const std::runtime_error& error) {
    watcher.note(fmt::format("using the cached files of {}, which could not be checked: {}", request.id, error.what()));
  }
  return repository.snapshot(*cached);
}

}  // namespace gloam
