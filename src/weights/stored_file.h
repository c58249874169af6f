// A file that holds weights. A model can come in more parts than a process may have open at once, so all stored files
// share a bounded number of descriptors, and one that lost its own opens the file again when it is next read.
#pragma once

#include <memory>

#include "base/file.h"

namespace gloam {

// Any number of threads may use one at once.
class StoredFile {
 public:
  enum class Reading : bool { kCached, kDirect };  // Through the page cache, or past it where the file system allows.

  explicit StoredFile(const fs::path& path);
  StoredFile(const StoredFile&) = delete;
  StoredFile& operator=(const StoredFile&) = delete;
  ~StoredFile();

  const fs::path& path() const { return path_; }
  // These two are as of the first opening.
  Index size() const { return size_; }
  const std::string& stamp() const { return stamp_; }

  // It stays open while the result is held. Throws if the path has passed to another file since the first opening.
  std::shared_ptr<const File> open(Reading reading) const;

  void read_at(Index offset, void* out, Index size) const { open(Reading::kCached)->read_at(offset, out, size); }

 private:
  File reopen() const;

  fs::path path_;
  fs::path absolute_path_;  // A host program may change its working folder.
  Index size_;
  std::string stamp_;
  std::string identity_;
};

}  // namespace gloam
