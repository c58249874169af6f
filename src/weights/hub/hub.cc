#include "weights/hub/hub.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <optional>
#include <set>

#include "base/ascii.h"
#include "base/system.h"
#include "weights/checkpoint.h"
#include "weights/hub/download.h"

namespace gloam {
namespace {

constexpr std::size_t kCommitDigits = 40;
constexpr Index kMaxListingBytes = 50'000'000;

// What gloam reads besides the weights. A model need not have them all.
constexpr std::array kSideFiles = {"config.json",           "generation_config.json", "tokenizer.json",
                                   "tokenizer_config.json", "chat_template.jinja",    "preprocessor_config.json",
                                   "processor_config.json"};

fs::path hub_home() { return environment("HF_HOME").value_or(user_cache_folder() / "huggingface"); }

std::string first_word_of(const fs::path& path) {
  std::string word;
  std::ifstream(path) >> word;
  return word;
}

bool offline_by_environment() {
  const std::string value = ascii_lower(environment("HF_HUB_OFFLINE").value_or(""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

// One model's corner of the cache: blobs/<hash>, snapshots/<commit>/<name> linking to them, refs/<branch> holding a
// commit, and .no_exist/<commit>/<name> for each file that the commit is known to lack.
class Repository {
 public:
  Repository(const HubRequest& request, Watcher& watcher) : request_(request), watcher_(watcher) {
    std::string name = "models--" + request.id;
    if (const std::size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
    const fs::path cache = environment("HF_HUB_CACHE").value_or(hub_home() / "hub");
    folder_ = cache / name;
    locks_ = cache / ".locks" / name;
    endpoint_ = environment("HF_ENDPOINT").value_or("https://huggingface.co");
    while (endpoint_.ends_with('/')) endpoint_.pop_back();
    token_ =
        environment("HF_TOKEN").value_or(first_word_of(environment("HF_TOKEN_PATH").value_or(hub_home() / "token")));
  }

  fs::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  std::optional<std::string> cached_commit() const {
    if (is_hex(request_.revision, kCommitDigits)) return request_.revision;
    const std::string commit = first_word_of(folder_ / "refs" / request_.revision);
    return is_hex(commit, kCommitDigits) ? std::optional(commit) : std::nullopt;
  }

  bool has_weights(const std::string& commit) const {
    const auto present = [&](const std::string& name) { return fs::exists(snapshot(commit) / name); };
    if (!request_.parts.empty() && (request_.needs_parts || present(request_.parts[0])))
      return !fs::exists(unfinished_mark(commit)) && std::ranges::all_of(request_.parts, present);
    // No index would show that a container is unfinished, so a mark does.
    return present("config.json") && !fs::exists(unfinished_mark(commit)) &&
           std::ranges::all_of(weight_files(snapshot(commit)), present);
  }

  // Another program may have fetched only the files that it needed.
  bool is_complete(const std::string& commit) const {
    if (!request_.parts.empty() && fs::exists(snapshot(commit) / request_.parts[0])) return has_weights(commit);
    return has_weights(commit) && std::ranges::all_of(kSideFiles, [&](const char* name) {
             return fs::exists(snapshot(commit) / name) || fs::exists(absence_mark(commit, name));
           });
  }

  // Resolves `revision` once, fetches what that commit lacks here, and only then moves the branch to it.
  std::string pull(const std::string& revision) {
    const Json listing = list(revision);
    const std::string commit = listing["sha"].string();
    if (!is_hex(commit, kCommitDigits)) listing["sha"].reject("is not a commit");
    std::set<std::string> published;
    for (const Json& file : listing["siblings"].items()) published.insert(file["rfilename"].string());
    const bool in_parts = !request_.parts.empty() && published.contains(request_.parts[0]);
    if (request_.needs_parts && !in_parts)
      fail("{} is not the kind of model that is needed here: it lacks {}", request_.id, request_.parts[0]);
    const std::set<std::string> wanted =
        in_parts ? files_of_parts(commit, published) : files_of_model(commit, published);
    fetch_files(commit, wanted);
    fs::remove(unfinished_mark(commit));
    if (request_.revision != commit) record(folder_ / "refs" / request_.revision, commit);
    return commit;
  }

 private:
  std::set<std::string> files_of_model(const std::string& commit, const std::set<std::string>& published) {
    std::set<std::string> wanted;
    if (!published.contains(kWeightsFile))
      std::ranges::copy_if(published, std::inserter(wanted, wanted.end()), is_container_file);
    const bool sharded = !published.contains(kWeightsFile) && wanted.empty();
    if (!published.contains("config.json") || (sharded && !published.contains(kWeightsIndexFile))) {
      fail(
          "{} does not publish config.json with {}, which gloam needs. Choose a repository in the transformers format, "
          "or download a GGUF and give its path",
          request_.id, kWeightsFile);
    }

    fetch_files(commit, {"config.json"});
    if (request_.check_config) request_.check_config(Json::read(snapshot(commit) / "config.json"));
    if (sharded) fetch_files(commit, {kWeightsIndexFile});
    if (wanted.empty()) {
      wanted = weight_files(snapshot(commit));
    } else if (!has_weights(commit)) {
      record(unfinished_mark(commit), "");
    }
    for (const char* name : kSideFiles) {
      if (published.contains(name)) {
        wanted.insert(name);
      } else {
        record(absence_mark(commit, name), "");
      }
    }
    return wanted;
  }

  std::set<std::string> files_of_parts(const std::string& commit, const std::set<std::string>& published) const {
    std::set<std::string> wanted;
    for (const std::string& name : published) {
      const auto holds = [&](const std::string& part) { return name == part || name.starts_with(part + "/"); };
      if (stays_inside(name) && !name.ends_with(".py") && std::ranges::any_of(request_.parts, holds))
        wanted.insert(name);
    }
    if (!has_weights(commit)) record(unfinished_mark(commit), "");
    return wanted;
  }

  fs::path absence_mark(const std::string& commit, const char* name) const {
    return folder_ / ".no_exist" / commit / name;
  }
  fs::path unfinished_mark(const std::string& commit) const { return locks_ / (commit + ".unfinished"); }
  fs::path blob(const RemoteFile& remote) const { return folder_ / "blobs" / remote.hash; }

  static void record(const fs::path& path, std::string_view content) {
    make_folders(path.parent_path());
    write_file(path, content);
  }

  Json list(const std::string& revision) const {
    const std::string url = fmt::format("{}/api/models/{}/revision/{}", endpoint_, request_.id, url_escape(revision));
    std::string body;
    const auto append = [&](Index offset, std::string_view bytes) {
      if (offset > kMaxListingBytes) fail("the answer from {} is too long", url);
      body += bytes;
    };
    expect_success(fetch({.url = url, .bearer_token = token_, .on_body = append}, watcher_),
                   fmt::format("{} at {}", request_.id, revision));
    return Json::parse(body, "the answer from " + url);
  }

  void fetch_files(const std::string& commit, const std::set<std::string>& names) {
    std::vector<RemoteFile> remotes;
    Index missing = 0;
    for (const std::string& name : names) {
      // A refresh also looks at the files that are here, and so replaces any that were cut short.
      if (!request_.refresh && fs::exists(snapshot(commit) / name)) continue;
      std::string url = fmt::format("{}/{}/resolve/{}", endpoint_, request_.id, commit);
      for (const fs::path& segment : fs::path(name)) url += "/" + url_escape(segment.string());
      RemoteFile remote = describe_remote(name, url, token_, watcher_);
      std::error_code absent;
      if (std::cmp_equal(fs::file_size(snapshot(commit) / name, absent), remote.size)) continue;
      missing += bytes_missing(remote, blob(remote));
      remotes.push_back(std::move(remote));
    }
    if (remotes.empty()) return;
    make_folders(folder_ / "blobs");
    make_folders(locks_);
    if (const auto space = static_cast<Index>(fs::space(folder_).available); missing > space) {
      fail("{} needs {} more, but {} has only {} free. Make room, or point HF_HOME at a larger disk", request_.id,
           format_bytes(missing), folder_.string(), format_bytes(space));
    }
    if (missing >= 1'000'000) watcher_.note(fmt::format("downloading {} ({})", request_.id, format_bytes(missing)));
    for (const RemoteFile& remote : remotes) install(commit, remote);
  }

  void install(const std::string& commit, const RemoteFile& remote) {
    File lock(locks_ / (remote.hash + ".lock"), O_RDWR | O_CREAT);
    lock.lock(watcher_);
    download(remote, blob(remote), token_, watcher_);
    const fs::path link = snapshot(commit) / remote.name;
    const fs::path draft = blob(remote).string() + ".link";
    make_folders(link.parent_path());
    fs::remove(draft);
    fs::create_symlink(blob(remote).lexically_relative(link.parent_path()), draft);
    fs::rename(draft, link);
  }

  const HubRequest& request_;
  Watcher& watcher_;
  fs::path folder_;
  fs::path locks_;
  std::string endpoint_;
  std::string token_;
};

}  // namespace

std::optional<Origin> snapshot_origin(const fs::path& folder) {
  constexpr std::string_view kPrefix = "models--";
  const fs::path path = fs::canonical(folder);
  std::string id = path.parent_path().parent_path().filename();
  if (!id.starts_with(kPrefix) || !is_hex(path.filename().string(), kCommitDigits)) return std::nullopt;
  id.erase(0, kPrefix.size());
  if (const std::size_t dashes = id.find("--"); dashes != std::string::npos) id.replace(dashes, 2, "/");
  return Origin{id, path.filename()};
}

bool is_hub_id(std::string_view text) {
  const auto is_name = [](std::string_view part) {
    const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.'; };
    return !part.empty() && part[0] != '.' && std::ranges::all_of(part, allowed);
  };
  const std::size_t slash = text.find('/');
  return slash != std::string_view::npos && is_name(text.substr(0, slash)) && is_name(text.substr(slash + 1));
}

fs::path fetch_model(const HubRequest& request, Watcher& watcher) {
  if (!is_hub_id(request.id))
    fail<UsageError>("{:?} is not a Hugging Face id, such as openai/whisper-base", request.id);
  if (!stays_inside(request.revision)) fail<UsageError>("{:?} is not a branch, a tag or a commit", request.revision);
  Repository repository(request, watcher);
  const std::optional<std::string> cached = repository.cached_commit();
  const bool usable = cached && repository.has_weights(*cached);

  if (request.offline || offline_by_environment()) {
    if (usable) return repository.snapshot(*cached);
    fail(
        "{} at {} is not in the cache, and --offline or HF_HUB_OFFLINE forbids fetching it. Run `gloam pull {}` "
        "while online",
        request.id, request.revision, request.id);
  }
  if (request.refresh || !usable) return repository.snapshot(repository.pull(request.revision));
  try {
    if (!repository.is_complete(*cached)) repository.pull(*cached);
  } catch (const std::runtime_error& error) {
    watcher.note(fmt::format("using the cached files of {}, which could not be checked: {}", request.id, error.what()));
  }
  return repository.snapshot(*cached);
}

}  // namespace gloam
