// One repository of a hub, and its corner of the cache: blobs/<hash>, snapshots/<commit>/<name> linking to them,
// refs/<branch> holding a commit, and .no_exist/<commit>/<name> for each file that the commit is known to lack.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "weights/hub/download.h"
#include "weights/hub/hub.h"

namespace gloam {

inline constexpr std::string_view kRepositoryPrefix = "models--";
inline constexpr std::size_t kCommitDigits = 40;

// What one commit publishes.
struct Listing {
  std::string commit;
  std::map<std::string, Index> files;  // The sizes are 0 unless they were asked for.

  bool has(const std::string& name) const { return files.contains(name); }
};

// A file that holds no weights.
bool is_side_file(const std::string& name);

class Repository {
 public:
  Repository(const HubRequest& request, Watcher& watcher);

  const HubRequest& request() const { return request_; }
  const HubSettings& settings() const { return settings_; }
  HubClient& client() { return client_; }

  // The flag or the variable that forbids the network. Empty if none does.
  std::string offline_cause() const { return request_.offline ? "--offline" : settings_.offline_variable; }
  void expect_online() const;
  // Throws unless the request can do with a repository that is, or is not, in parts.
  void expect_needed_kind(bool in_parts) const;

  fs::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // Where the request's revision last pointed.
  std::optional<std::string> cached_commit() const;
  void move_branch(const std::string& commit) const;

  // The branch moves on whenever any file of the repository is fetched, so each tag has a record of its own commit.
  std::optional<std::string> commit_of_tag() const;
  void record_tags(const std::string& commit, const std::set<std::string>& tags) const;

  // True if the file is here, or is known not to exist.
  bool is_settled(const std::string& commit, const std::string& name) const;
  void mark_absent(const std::string& commit, const std::string& name) const;

  // For models without an index, where nothing else would show that files are missing.
  bool is_unfinished(const std::string& commit) const { return fs::exists(unfinished_mark(commit)); }
  void mark_unfinished(const std::string& commit) const;
  void mark_finished(const std::string& commit) const { fs::remove(unfinished_mark(commit)); }

  Listing list(const std::string& revision, bool with_sizes = false) const;
  RemoteFile describe(const std::string& commit, const std::string& name) const;

  // Says that what will be fetched is not quantized. A large download then starts with a warning, which names this
  // smaller model, if one is known.
  void warn_of_size(const std::optional<std::string>& smaller_model);
  // Downloads those that the snapshot lacks.
  void fetch_files(const std::string& commit, const std::set<std::string>& names);
  void install_all(const std::string& commit, const std::vector<RemoteFile>& remotes);

 private:
  fs::path blob(const RemoteFile& remote) const { return folder_ / "blobs" / remote.hash; }
  fs::path branch_record() const { return folder_ / "refs" / request_.revision; }
  fs::path tag_record(const std::string& tag) const;
  fs::path absence_mark(const std::string& commit, const std::string& name) const;
  fs::path unfinished_mark(const std::string& commit) const { return locks_ / (commit + ".unfinished"); }
  void install(const std::string& commit, const RemoteFile& remote);

  const HubRequest& request_;
  Watcher& watcher_;
  HubSettings settings_;
  HubClient client_;
  fs::path folder_;
  fs::path locks_;
  std::string smaller_model_;  // Empty while what is fetched is quantized.
};

}  // namespace gloam
