#include "weights/stored_file.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"

namespace gloam {
namespace {

constexpr int kFlags = O_RDONLY | O_NONBLOCK;  // A pipe in a file's place must not block.

class OpenFiles {
 public:
  using Key = std::pair<const StoredFile*, StoredFile::Reading>;

  std::shared_ptr<const File> find(Key key) {
    const std::scoped_lock lock(mutex);
    const auto found = files_.find(key);
    if (found == files_.end()) return nullptr;
    found->second.last_use = ++uses_;
    return found->second.file;
  }

  // Closes the one that has gone unused for longest, if there would be too many.
  std::shared_ptr<const File> add(Key key, File file) {
    const std::scoped_lock lock(mutex);
    if (files_.size() >= capacity())
      files_.erase(std::ranges::min_element(files_, {}, [](const auto& entry) { return entry.second.last_use; }));
    return (files_[key] = {std::make_shared<const File>(std::move(file)), ++uses_}).file;
  }

  void remove(Key key) {
    const std::scoped_lock lock(mutex);
    files_.erase(key);
  }

  std::mutex mutex;

 private:
  struct Entry {
    std::shared_ptr<const File> file;
    Index last_use = 0;
  };

  // The rest is left to a server's connections, or to a host program.
  static std::size_t capacity() {
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    return std::max<std::size_t>(limit.rlim_cur / 3, 1);
  }

  std::map<Key, Entry> files_;
  Index uses_ = 0;
};

// It is never destroyed, since a host program's models may outlive this library's statics.
OpenFiles& open_files = *new OpenFiles;

[[maybe_unused]] const int kForkHandlers = pthread_atfork(
    [] { open_files.mutex.lock(); }, [] { open_files.mutex.unlock(); }, [] { open_files.mutex.unlock(); });

// Unlike a stamp, it survives a new hard link or a change of mode.
std::string identity_of(const File& file) {
  struct stat status{};
  fstat(file.descriptor(), &status);
  return fmt::format("{}:{}:{}.{}", status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace

StoredFile::StoredFile(const fs::path& path) : path_(path), absolute_path_(fs::absolute(path)) {
  File file(path, kFlags);
  size_ = file.size();
  stamp_ = file.stamp();
  identity_ = identity_of(file);
  open_files.add({this, Reading::kCached}, std::move(file));
}

StoredFile::~StoredFile() {
  for (const Reading reading : {Reading::kCached, Reading::kDirect}) open_files.remove({this, reading});
}

std::shared_ptr<const File> StoredFile::open(Reading reading) const {
  if (std::shared_ptr<const File> file = open_files.find({this, reading})) return file;
  if (reading == Reading::kCached) return open_files.add({this, reading}, reopen());
  const std::shared_ptr<const File> cached = open_files.find({this, Reading::kCached});
  return open_files.add({this, reading},
                        cached ? cached->reopen_for_direct_reads() : reopen().reopen_for_direct_reads());
}

File StoredFile::reopen() const {
  File file(absolute_path_, kFlags);
  if (identity_of(file) != identity_) fail("{} has changed since the model was loaded; load it again", path_.string());
  file.set_path(path_);
  return file;
}

}  // namespace gloam
