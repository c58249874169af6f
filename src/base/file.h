// Files, with errors that name them.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/types.h"
#include "base/watcher.h"

namespace gloam {

namespace fs = std::filesystem;

// An open descriptor.
class File {
 public:
  // `flags` are open(2)'s.
  File(fs::path path, int flags);
  File(File&& other) noexcept;
  File& operator=(File&&) = delete;
  ~File();

  int descriptor() const { return descriptor_; }
  // What errors call it.
  const fs::path& path() const { return path_; }
  void set_path(fs::path path) { path_ = std::move(path); }
  Index size() const;

  bool is_deleted() const;
  // Changes whenever the content may have.
  std::string stamp() const;

  // The same file, read past the page cache if its file system can do that.
  File reopen_for_direct_reads() const;

  // Reads `size` bytes, or more if there is `room` for them. Any number of threads may call it at once.
  void read_at(Index offset, void* out, Index size, Index room = 0) const;
  void write_at(Index offset, std::string_view bytes) const;
  void write(std::string_view bytes);
  void truncate(Index size);
  void sync();

  // Waits for an exclusive flock(2), which lasts until the file is closed or the process dies.
  void lock(Watcher& watcher);

 private:
  fs::path path_;
  int descriptor_;
};

// Reads a whole file, refusing one of more than `max_bytes`.
std::string read_file(const fs::path& path, Index max_bytes);

// A file that appears whole on commit(), or not at all. A device or a pipe is written directly.
class AtomicFile {
 public:
  explicit AtomicFile(const fs::path& path);
  // Drafts in `draft`, which the caller has to itself. A fixed name keeps killed runs from piling up drafts.
  AtomicFile(fs::path path, fs::path draft);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes) { draft_.write(bytes); }
  void write_at(Index offset, std::string_view bytes) const { draft_.write_at(offset, bytes); }
  // False for a device or a pipe, which cannot go back.
  bool is_draft() const { return pending_; }
  void commit();

 private:
  fs::path draft_path_;
  File draft_;  // Under the name that it is to have.
  bool pending_;
};

void write_file(const fs::path& path, std::string_view bytes);

// Makes a folder and its parents.
void make_folders(const fs::path& path);

// True if `name`, joined to a folder, stays inside it by its spelling.
bool stays_inside(const fs::path& name);

template <class T>
std::string_view bytes_of(std::span<T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace gloam
