#include "base/atomic_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "base/error.h"

namespace gloam {

AtomicFolder::AtomicFolder(const fs::path& path, Watcher& watcher) : path_(fs::weakly_canonical(fs::absolute(path))) {
  if (!path_.has_filename()) path_ = path_.parent_path();
  struct stat own{};
  struct stat parent{};
  const bool exists = stat(path_.c_str(), &own) == 0 && stat(path_.parent_path().c_str(), &parent) == 0;
  if (exists && !S_ISDIR(own.st_mode)) fail("cannot make the folder {}: it is a file", path_.string());
  if (exists && (own.st_dev != parent.st_dev || fs::equivalent(path_, "."))) {
    fail("{} is the current folder or a mount point, so it cannot be replaced; give a folder inside it",
         path_.string());
  }
  draft_ = path_.parent_path() / fmt::format(".{}.gloam-partial", path_.filename().string());
  make_folders(path_.parent_path());
  // Whoever held the lock has removed it. It lies beside the draft, because a folder around it could vanish meanwhile.
  do {
    lock_.emplace(lock_path(), O_RDWR | O_CREAT).lock(watcher);
  } while (lock_->is_deleted());
  fs::remove_all(draft_);
  make_folders(draft_);
}

AtomicFolder::~AtomicFolder() {
  std::error_code ignored;
  fs::remove_all(draft_, ignored);
  fs::remove(lock_path(), ignored);
}

void AtomicFolder::commit() {
  const bool occupied = fs::exists(path_) && !fs::is_empty(path_);
  if (renameat2(AT_FDCWD, draft_.c_str(), AT_FDCWD, path_.c_str(), occupied ? RENAME_EXCHANGE : 0) == 0) return;
  const std::string reason = std::generic_category().message(errno);
  fail("cannot replace {} in one step ({}); give a folder that does not exist yet", path_.string(), reason);
}

}  // namespace gloam
