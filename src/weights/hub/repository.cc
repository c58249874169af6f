#include "weights/hub/repository.h"

#include <fcntl.h>

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/json.h"
#include "base/system.h"

namespace gloam {
namespace {

constexpr Index kMaxListingBytes = 50'000'000;
constexpr Index kLargeDownloadBytes = 20'000'000'000;

void record(const fs::path& path, std::string_view content) {
  make_folders(path.parent_path());
  write_file(path, content);
}

std::optional<std::string> recorded_commit(const fs::path& path) {
  const std::string commit = first_word_of(path);
  return is_hex(commit, kCommitDigits) ? std::optional(commit) : std::nullopt;
}

Listing listing_in(const Json& answer) {
  Listing listing{.commit = answer["sha"].string()};
  if (!is_hex(listing.commit, kCommitDigits)) answer["sha"].reject("is not a commit");
  for (const Json& file : answer["siblings"].items())
    listing.files[file["rfilename"].string()] = file["size"] ? file["size"].integer(0, Index{1} << 44) : 0;
  return listing;
}

}  // namespace

bool is_side_file(const std::string& name) {
  return std::ranges::any_of(std::array{".json", ".yaml", ".jinja", ".txt", ".model"},
                             [&](const char* extension) { return name.ends_with(extension); });
}

Repository::Repository(const HubRequest& request, Watcher& watcher)
    : request_(request), watcher_(watcher), settings_(HubSettings::from_environment()), client_(settings_, watcher) {
  std::string name = std::string(kRepositoryPrefix) + request.id;
  if (const std::size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  folder_ = settings_.cache / name;
  locks_ = settings_.cache / ".locks" / name;
}

void Repository::expect_online() const {
  if (offline_cause().empty()) return;
  const std::string name = request_.tag.empty() ? request_.id : request_.id + ":" + request_.tag;
  fail("{} at {} is not in the cache, and {} forbids fetching it. Run `gloam pull {}` while online", name,
       request_.revision, offline_cause(), name);
}

void Repository::expect_needed_kind(bool in_parts) const {
  if (!in_parts && !request_.needed_kind.empty())
    fail<UsageError>("{} is not {}: it has no {}", request_.id, request_.needed_kind, request_.parts[0]);
}

std::optional<std::string> Repository::cached_commit() const {
  return is_hex(request_.revision, kCommitDigits) ? request_.revision : recorded_commit(branch_record());
}

void Repository::move_branch(const std::string& commit) const {
  if (request_.revision != commit) record(branch_record(), commit);
}

fs::path Repository::tag_record(const std::string& tag) const {
  return locks_ / "tags" / url_escape(request_.revision + ":" + ascii_lower(tag));
}

std::optional<std::string> Repository::commit_of_tag() const { return recorded_commit(tag_record(request_.tag)); }

void Repository::record_tags(const std::string& commit, const std::set<std::string>& tags) const {
  for (const std::string& tag : tags) record(tag_record(tag), commit);
  move_branch(commit);
}

fs::path Repository::absence_mark(const std::string& commit, const std::string& name) const {
  return folder_ / ".no_exist" / commit / name;
}

bool Repository::is_settled(const std::string& commit, const std::string& name) const {
  return fs::exists(snapshot(commit) / name) || fs::exists(absence_mark(commit, name));
}

void Repository::mark_absent(const std::string& commit, const std::string& name) const {
  record(absence_mark(commit, name), "");
}

void Repository::mark_unfinished(const std::string& commit) const { record(unfinished_mark(commit), ""); }

Listing Repository::list(const std::string& revision, bool with_sizes) const {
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
  return listing_in(Json::parse(body, "the answer from " + url));
}

RemoteFile Repository::describe(const std::string& commit, const std::string& name) const {
  std::string url = fmt::format("{}/{}/resolve/{}", settings_.endpoint, request_.id, commit);
  for (const fs::path& segment : fs::path(name)) url += "/" + url_escape(segment.string());
  return describe_remote(name, url, client_);
}

void Repository::warn_of_size(const std::optional<std::string>& smaller_model) {
  smaller_model_ = smaller_model.value_or("OWNER/REPOSITORY:Q4_K_M, with a repository of this model's GGUF files");
}

void Repository::fetch_files(const std::string& commit, const std::set<std::string>& names) {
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

void Repository::install_all(const std::string& commit, const std::vector<RemoteFile>& remotes) {
  Index missing = 0;
  for (const RemoteFile& remote : remotes) missing += bytes_missing(remote, blob(remote));
  if (!smaller_model_.empty() && missing >= kLargeDownloadBytes) {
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

void Repository::install(const std::string& commit, const RemoteFile& remote) {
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

}  // namespace gloam
