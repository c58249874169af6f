#include "weights/hub/hub.h"

#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>
#include <set>

#include "base/ascii.h"
#include "base/json.h"
#include "base/system.h"
#include "weights/checkpoint.h"
#include "weights/hub/download.h"
#include "weights/hub/gguf_choices.h"

namespace gloam {
namespace {

constexpr std::string_view kFolderPrefix = "models--";
constexpr std::size_t kCommitDigits = 40;
constexpr Index kMaxListingBytes = 50'000'000;
constexpr Index kLargeDownloadBytes = 20'000'000'000;
constexpr Index kHeaderPartBytes = 100'000'000;  // A large GGUF's first part often holds only its settings.

// What gloam reads besides the weights. A model need not have them all.
constexpr std::array kSideFiles = {"config.json",           "generation_config.json", "tokenizer.json",
                                   "tokenizer_config.json", "chat_template.jinja",    "preprocessor_config.json",
                                   "processor_config.json"};

// A file that holds no weights.
bool is_side_file(const std::string& name) {
  return std::ranges::any_of(std::array{".json", ".yaml", ".jinja", ".txt", ".model"},
                             [&](const char* extension) { return name.ends_with(extension); });
}

// In order of name. A folder that is absent or cannot be read has none.
std::set<fs::path> entries_of(const fs::path& folder) {
  std::error_code unreadable;
  return {fs::directory_iterator(folder, unreadable), fs::directory_iterator()};
}

// One model's corner of the cache: blobs/<hash>, snapshots/<commit>/<name> linking to them, refs/<branch> holding a
// commit, and .no_exist/<commit>/<name> for each file that the commit is known to lack.
class Repository {
 public:
  Repository(const HubRequest& request, Watcher& watcher)
      : request_(request), watcher_(watcher), settings_(HubSettings::from_environment()), client_(settings_, watcher) {
    std::string name = std::string(kFolderPrefix) + request.id;
    if (const std::size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
    folder_ = settings_.cache / name;
    locks_ = settings_.cache / ".locks" / name;
  }

  // The flag or the variable that forbids the network. Empty if none does.
  std::string offline_cause() const { return request_.offline ? "--offline" : settings_.offline_variable; }

  fs::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  std::optional<std::string> cached_commit() const {
    if (is_hex(request_.revision, kCommitDigits)) return request_.revision;
    const std::string commit = first_word_of(folder_ / "refs" / request_.revision);
    return is_hex(commit, kCommitDigits) ? std::optional(commit) : std::nullopt;
  }

  bool has_weights(const std::string& commit) const {
    // No index would show that a container is unfinished, so a mark does.
    if (fs::exists(unfinished_mark(commit))) return false;
    const fs::path folder = snapshot(commit);
    if (!is_in_parts(commit)) return fs::exists(folder / "config.json") && has_all_weight_files(folder);
    return std::ranges::all_of(request_.parts, [&](const std::string& part) {
      return fs::exists(folder / part / "config.json") ? has_all_weight_files(folder / part)
                                                       : fs::exists(folder / part);
    });
  }

  bool is_in_parts(const std::string& commit) const {
    return !request_.parts.empty() && fs::exists(snapshot(commit) / request_.parts[0]);
  }

  void expect_needed_kind(bool in_parts) const {
    if (!in_parts && !request_.needed_kind.empty())
      fail<UsageError>("{} is not {}: it has no {}", request_.id, request_.needed_kind, request_.parts[0]);
  }

  // Another program may have fetched only the files that it needed.
  void add_missing_side_files(const std::string& commit) {
    const auto is_settled = [&](const char* name) {
      return fs::exists(snapshot(commit) / name) || fs::exists(absence_mark(commit, name));
    };
    if (is_in_parts(commit) || std::ranges::all_of(kSideFiles, is_settled)) return;
    // With its tokenizer the model can run, so a hub that is down must not hold it up.
    if (fs::exists(snapshot(commit) / "tokenizer.json")) client_.stop_retrying();
    pull(commit);
  }

  // Resolves `revision` once, fetches what that commit lacks here, and only then moves the branch to it.
  std::string pull(const std::string& revision) {
    const Json listing = list(revision);
    const std::string commit = commit_of(listing);
    const std::set<std::string> published = names_in(listing);
    const bool in_parts = !request_.parts.empty() && published.contains(request_.parts[0]);
    if (published.contains("voices.json")) fail_with_voices(published, "holds many voices");
    expect_needed_kind(in_parts);
    in_parts ? pull_parts(commit, published) : pull_checkpoint(commit, published);
    fs::remove(unfinished_mark(commit));
    if (request_.revision != commit) record(folder_ / "refs" / request_.revision, commit);
    return commit;
  }

  std::optional<fs::path> cached_gguf(const std::string& commit, bool exactly) const {
    std::map<std::string, Index> files;
    std::error_code absent;
    for (const fs::path& path : fs::recursive_directory_iterator(snapshot(commit), absent)) {
      if (fs::is_regular_file(path, absent)) files[path.lexically_relative(snapshot(commit))] = 0;
    }
    const std::optional<GgufChoice> choice = find_choice(gguf_choices(files), request_.tag, exactly);
    return choice ? std::optional(snapshot(commit) / *choice->parts.begin()) : std::nullopt;
  }

  fs::path pull_gguf() {
    const Json listing = list(request_.revision, /*with_sizes=*/true);
    const std::string commit = commit_of(listing);
    const std::vector<GgufChoice> choices = choices_in(listing);
    const std::optional<GgufChoice> choice = find_choice(choices, request_.tag, /*exactly=*/false);
    if (!choice) fail_with_choices(listing, fmt::format("has no GGUF file {:?}", request_.tag));
    const auto is_here = [&](const std::string& part) { return fs::exists(snapshot(commit) / part); };
    if (request_.leaves_shards && !std::ranges::all_of(choice->parts, is_here)) {
      fail("{0}:{1} is not downloaded. It takes {2}; `gloam pull {0}:{1}` fetches it", request_.id, choice->tag,
           format_bytes(choice->bytes));
    }
    is_unquantized_ = choice->is_unquantized();
    if (const auto smaller = find_choice(choices, "Q4_K_M", /*exactly=*/false))
      smaller_model_ = request_.id + ":" + smaller->tag;
    const std::string first = *choice->parts.begin();
    fetch_files(commit, choice->first_bytes < kHeaderPartBytes ? std::set{first} : choice->parts);
    if (request_.check_gguf) request_.check_gguf(snapshot(commit) / first);
    fetch_files(commit, choice->parts);
    record_tags(commit, {request_.tag, choice->tag});
    return snapshot(commit) / first;
  }

  // The branch moves on whenever any file of the repository is fetched, so each tag has a record of its own commit.
  std::optional<std::string> commit_of_tag() const {
    const std::string commit = first_word_of(tag_record(request_.tag));
    return is_hex(commit, kCommitDigits) ? std::optional(commit) : std::nullopt;
  }

  std::optional<fs::path> cached_voice(const std::string& commit) const {
    std::error_code absent;
    for (const fs::path& path : fs::recursive_directory_iterator(snapshot(commit), absent)) {
      if (path.filename() == request_.tag + ".onnx" && fs::exists(path) && fs::exists(path.string() + ".json"))
        return path;
    }
    return std::nullopt;
  }

  fs::path pull_voice() {
    const Json listing = list(request_.revision);
    const std::string commit = commit_of(listing);
    const std::set<std::string> published = names_in(listing);
    const auto voice = std::ranges::find_if(published, [&](const fs::path& name) {
      return name.filename() == request_.tag + ".onnx" && stays_inside(name);
    });
    if (voice == published.end()) fail_with_voices(published, fmt::format("has no voice {:?}", request_.tag));
    // Each voice has the licence of the recordings that it was trained on, which its card states.
    const std::string card = fs::path(*voice).replace_filename("MODEL_CARD");
    std::string licence = "see its card";
    if (published.contains(card)) {
      fetch_files(commit, {card});
      const std::string text = read_file(snapshot(commit) / card, kMaxListingBytes);
      if (const std::size_t at = text.find("License: "); at != std::string::npos)
        licence = text.substr(at + 9, text.find('\n', at) - at - 9);
    }
    watcher_.note(fmt::format("the licence of {}: {} ({}/{}/blob/main/{})", request_.tag, licence, settings_.endpoint,
                              request_.id, card));
    fetch_files(commit, {*voice, *voice + ".json"});
    record_tags(commit, {request_.tag});
    return snapshot(commit) / *voice;
  }

  fs::path pull_pinned(const PinnedFile& file) {
    // A large file's blob is named by its SHA-256, whichever model and commit brought it.
    std::vector<fs::path> places = {snapshot(file.commit) / file.name};
    for (const fs::path& model : entries_of(settings_.cache)) places.push_back(model / "blobs" / file.sha256);
    for (const fs::path& place : places) {
      if (std::error_code absent; std::cmp_equal(fs::file_size(place, absent), file.size)) return place;
    }
    if (!offline_cause().empty()) fail("it is not in the cache, and {} forbids fetching it", offline_cause());
    const RemoteFile remote = describe(file.commit, file.name);
    if (remote.hash != file.sha256 || remote.size != file.size) {
      fail("{} is not the expected file: it has {} bytes and the hash {}, in place of {} bytes and {}", remote.url,
           remote.size, remote.hash, file.size, file.sha256);
    }
    install_all(file.commit, {remote});
    return places[0];
  }

  std::vector<fs::path> borrow(const std::string& commit, const std::set<std::string>& names,
                               const fs::path& folder) const {
    std::vector<fs::path> paths;
    std::map<std::string, RemoteFile> missing;
    for (const std::string& name : names) {
      if (fs::exists(paths.emplace_back(snapshot(commit) / name))) continue;
      const RemoteFile remote = describe(commit, name);
      paths.back() = folder / remote.hash;
      missing[remote.hash] = remote;
    }
    make_folders(folder);
    for (const fs::path& old : entries_of(folder)) {
      if (!missing.contains(old.stem())) fs::remove(old);  // The stem is that of a partial download too.
    }
    for (const auto& [hash, remote] : missing) download(remote, folder / hash, client_);
    return paths;
  }

 private:
  static std::string commit_of(const Json& listing) {
    std::string commit = listing["sha"].string();
    if (!is_hex(commit, kCommitDigits)) listing["sha"].reject("is not a commit");
    return commit;
  }

  static std::set<std::string> names_in(const Json& listing) {
    std::set<std::string> names;
    for (const Json& file : listing["siblings"].items()) names.insert(file["rfilename"].string());
    return names;
  }

  [[noreturn]] void fail_with_voices(const std::set<std::string>& published, std::string_view problem) const {
    std::string voices;
    for (const fs::path name : published) {
      if (name.extension() == ".onnx") voices += fmt::format("\n  {}:{}", request_.id, name.stem().string());
    }
    if (voices.empty()) fail("{} publishes no Piper voice", request_.id);
    fail<ChoiceNeeded>("{} {}. Choose one of these:{}", request_.id, problem, voices);
  }

  static std::vector<GgufChoice> choices_in(const Json& listing) {
    std::map<std::string, Index> files;
    for (const Json& file : listing["siblings"].items())
      files[file["rfilename"].string()] = file["size"] ? file["size"].integer(0, Index{1} << 44) : 0;
    return gguf_choices(files);
  }

  [[noreturn]] void fail_with_choices(const Json& listing, std::string_view problem) const {
    const std::vector<GgufChoice> choices = choices_in(listing);
    if (choices.empty()) fail("{} publishes no whole model as GGUF", request_.id);
    make_folders(settings_.cache);
    const auto disk = static_cast<Index>(fs::space(settings_.cache).available);
    fail<ChoiceNeeded>("{} {}. Choose one of these:{}", request_.id, problem,
                       describe_choices(choices, request_.id, request_.memory.value_or(available_memory()), disk));
  }

  void pull_checkpoint(const std::string& commit, const std::set<std::string>& published) {
    std::set<std::string> container;
    if (!published.contains(kWeightsFile))
      std::ranges::copy_if(published, std::inserter(container, container.end()), is_container_file);
    const bool sharded = !published.contains(kWeightsFile) && container.empty();
    if (!published.contains("config.json") || (sharded && !published.contains(kWeightsIndexFile))) {
      if (std::ranges::any_of(published, [](const std::string& name) { return name.ends_with(".gguf"); }))
        fail_with_choices(list(commit, /*with_sizes=*/true), "holds GGUF files");
      fail(
          "{} does not publish config.json with {}, which gloam needs. Choose a repository in the transformers format, "
          "or one of GGUF files",
          request_.id, kWeightsFile);
    }

    std::set<std::string> side_files;
    for (const char* name : kSideFiles) {
      if (published.contains(name)) {
        side_files.insert(name);
      } else {
        record(absence_mark(commit, name), "");
      }
    }
    fetch_and_check(commit, side_files);
    is_unquantized_ =
        container.empty() && !Json::read_if_present(snapshot(commit) / "config.json")["quantization_config"];
    if (sharded) fetch_files(commit, {kWeightsIndexFile});
    if (sharded && request_.leaves_shards) return;
    if (!container.empty() && !has_weights(commit)) record(unfinished_mark(commit), "");
    fetch_files(commit, container.empty() ? weight_files(snapshot(commit)) : container);
  }

  void pull_parts(const std::string& commit, const std::set<std::string>& published) {
    std::set<std::string> side_files;
    std::set<std::string> weights;
    for (const std::string& part : request_.parts) {
      bool found = false;
      for (const std::string& name : published) {
        if ((name != part && !name.starts_with(part + "/")) || !stays_inside(name) || name.ends_with(".py")) continue;
        (is_side_file(name) ? side_files : weights).insert(name);
        found = true;
      }
      if (!found) fail("{} publishes {} but not {}, which gloam needs too", request_.id, request_.parts[0], part);
    }
    fetch_and_check(commit, side_files);
    if (!has_weights(commit)) record(unfinished_mark(commit), "");
    fetch_files(commit, weights);
  }

  void fetch_and_check(const std::string& commit, const std::set<std::string>& side_files) {
    fetch_files(commit, side_files);
    if (request_.check_configs) request_.check_configs(snapshot(commit));
  }

  fs::path absence_mark(const std::string& commit, const char* name) const {
    return folder_ / ".no_exist" / commit / name;
  }
  fs::path unfinished_mark(const std::string& commit) const { return locks_ / (commit + ".unfinished"); }
  fs::path blob(const RemoteFile& remote) const { return folder_ / "blobs" / remote.hash; }

  fs::path tag_record(const std::string& tag) const {
    return locks_ / "tags" / url_escape(request_.revision + ":" + ascii_lower(tag));
  }

  void record_tags(const std::string& commit, const std::set<std::string>& tags) const {
    for (const std::string& tag : tags) record(tag_record(tag), commit);
    if (request_.revision != commit) record(folder_ / "refs" / request_.revision, commit);
  }

  static void record(const fs::path& path, std::string_view content) {
    make_folders(path.parent_path());
    write_file(path, content);
  }

  Json list(const std::string& revision, bool with_sizes = false) const {
    const std::string url = fmt::format("{}/api/models/{}/revision/{}{}", settings_.endpoint, request_.id,
                                        url_escape(revision), with_sizes ? "?blobs=true" : "");
    std::string body;
    const auto append = [&](Index offset, std::string_view bytes) {
      if (offset > kMaxListingBytes) fail("the answer from {} is too long", url);
      body += bytes;
    };
    client_.retry([&] {
      body.clear();
      client_.send({.url = url, .on_body = append}, fmt::format("{} at {}", request_.id, revision));
    });
    return Json::parse(body, "the answer from " + url);
  }

  RemoteFile describe(const std::string& commit, const std::string& name) const {
    std::string url = fmt::format("{}/{}/resolve/{}", settings_.endpoint, request_.id, commit);
    for (const fs::path& segment : fs::path(name)) url += "/" + url_escape(segment.string());
    return describe_remote(name, url, client_);
  }

  void fetch_files(const std::string& commit, const std::set<std::string>& names) {
    std::vector<RemoteFile> remotes;
    for (const std::string& name : names) {
      // A refresh also looks at the files that are here, and so replaces any that were cut short.
      if (!request_.refresh && fs::exists(snapshot(commit) / name)) continue;
      RemoteFile remote = describe(commit, name);
      std::error_code absent;
      if (std::cmp_equal(fs::file_size(snapshot(commit) / name, absent), remote.size)) continue;
      remotes.push_back(std::move(remote));
    }
    if (!remotes.empty()) install_all(commit, remotes);
  }

  void install_all(const std::string& commit, const std::vector<RemoteFile>& remotes) {
    Index missing = 0;
    for (const RemoteFile& remote : remotes) missing += bytes_missing(remote, blob(remote));
    if (is_unquantized_ && missing >= kLargeDownloadBytes) {
      watcher_.warn(
          fmt::format("these weights are not quantized, and take {}. A GGUF at Q4_K_M takes under a third of that, and "
                      "runs faster: give {}",
                      format_bytes(missing), smaller_model_));
    }
    make_folders(folder_ / "blobs");
    make_folders(locks_);
    if (const auto space = static_cast<Index>(fs::space(folder_).available); missing > space) {
      fail("{} needs {} more, but {} has only {} free. Make room, or point HF_HOME at a larger disk", request_.id,
           format_bytes(missing), folder_.string(), format_bytes(space));
    }
    if (missing >= 1'000'000) {
      const char* which = std::ranges::all_of(remotes, is_side_file, &RemoteFile::name) ? "the small files of " : "";
      watcher_.note(fmt::format("downloading {}{} ({}){}{}", which, request_.id, format_bytes(missing),
                                request_.advice.empty() ? "" : ". ", request_.advice));
    }
    for (const RemoteFile& remote : remotes) install(commit, remote);
  }

  void install(const std::string& commit, const RemoteFile& remote) {
    File lock(locks_ / (remote.hash + ".lock"), O_RDWR | O_CREAT);
    lock.lock(watcher_);
    download(remote, blob(remote), client_);
    const fs::path link = snapshot(commit) / remote.name;
    const fs::path draft = blob(remote).string() + ".link";
    make_folders(link.parent_path());
    fs::remove(draft);
    fs::create_symlink(blob(remote).lexically_relative(link.parent_path()), draft);
    fs::rename(draft, link);
  }

  const HubRequest& request_;
  Watcher& watcher_;
  HubSettings settings_;
  HubClient client_;
  fs::path folder_;
  fs::path locks_;
  bool is_unquantized_ = false;  // What is being fetched.
  std::string smaller_model_ = "OWNER/REPOSITORY:Q4_K_M, with a repository of this model's GGUF files";
};

}  // namespace

std::optional<std::string> repository_id(const fs::path& folder) {
  std::string id = folder.filename();
  if (!id.starts_with(kFolderPrefix)) return std::nullopt;
  id.erase(0, kFolderPrefix.size());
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
  const std::optional<std::string> cached = repository.cached_commit();
  const std::string offline = repository.offline_cause();
  const auto expect_online = [&](const std::string& name) {
    if (offline.empty()) return;
    fail("{} at {} is not in the cache, and {} forbids fetching it. Run `gloam pull {}` while online", name,
         request.revision, offline, name);
  };
  if (!request.tag.empty()) {
    const bool is_voice = is_voice_name(request.tag);
    repository.expect_needed_kind(/*in_parts=*/is_voice);
    const auto file_in = [&](const std::optional<std::string>& commit, bool exactly) {
      return !commit    ? std::nullopt
             : is_voice ? repository.cached_voice(*commit)
                        : repository.cached_gguf(*commit, exactly);
    };
    // A tag that only nearly matches what is cached may match another file exactly, unless the hub has said otherwise.
    std::optional<fs::path> file = file_in(cached, /*exactly=*/offline.empty());
    if (!file) file = file_in(repository.commit_of_tag(), /*exactly=*/false);
    if (file && (!request.refresh || !offline.empty())) return *file;
    expect_online(request.id + ":" + request.tag);
    return is_voice ? repository.pull_voice() : repository.pull_gguf();
  }
  const bool usable = cached && repository.has_weights(*cached);
  if (usable) repository.expect_needed_kind(repository.is_in_parts(*cached));
  if (usable && !offline.empty()) return repository.snapshot(*cached);
  expect_online(request.id);
  if (request.refresh || !usable) return repository.snapshot(repository.pull(request.revision));
  try {
    repository.add_missing_side_files(*cached);
  } catch (const std::runtime_error& error) {
    watcher.note(fmt::format("using the cached files of {}, which could not be checked: {}", request.id, error.what()));
  }
  return repository.snapshot(*cached);
}

std::vector<fs::path> borrow_files(const fs::path& snapshot, const std::set<std::string>& names, const fs::path& folder,
                                   Watcher& watcher) {
  const std::optional<Origin> origin = snapshot_origin(snapshot);
  if (!origin) fail("{} is not a snapshot of the Hugging Face cache", snapshot.string());
  const HubRequest request{.id = origin->id, .revision = origin->commit};
  return Repository(request, watcher).borrow(origin->commit, names, folder);
}

fs::path fetch_pinned_file(const PinnedFile& file, bool offline, Watcher& watcher) {
  const HubRequest request{.id = file.id, .revision = file.commit, .offline = offline};
  return Repository(request, watcher).pull_pinned(file);
}

std::vector<fs::path> cached_snapshots() {
  std::vector<fs::path> snapshots;
  for (const fs::path& model : entries_of(HubSettings::from_environment().cache)) {
    if (!model.filename().string().starts_with(kFolderPrefix)) continue;
    for (const fs::path& snapshot : entries_of(model / "snapshots")) {
      if (std::error_code unreadable; fs::exists(snapshot / "config.json", unreadable)) snapshots.push_back(snapshot);
    }
  }
  return snapshots;
}

}  // namespace gloam
