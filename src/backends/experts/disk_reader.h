// Reads from files in the background, past the page cache where the file system allows it.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "weights/stored_matrix.h"

namespace gloam {

// A direct read starts and ends on such a boundary, in the file and in memory.
inline constexpr Index kDiskBlock = 4096;

// Some reads that are waited for together. The reader's lock guards it.
struct ReadGroup {
  int unfinished = 0;
  bool incomplete = false;  // One was withdrawn, or failed.
  std::exception_ptr failure;
};

// Reads are served in the order of asking. One thread may use a reader.
class DiskReader {
 public:
  DiskReader() = default;
  DiskReader(const DiskReader&) = delete;
  DiskReader& operator=(const DiskReader&) = delete;
  ~DiskReader();

  // The memory that an extent needs wherever it lies, and where in that memory its first byte will be.
  static Index room_for(const FileExtent& extent) {
    return extent.size == 0 ? 0 : round_up(extent.size, kDiskBlock) + kDiskBlock;
  }
  static Index start_of(const FileExtent& extent) { return extent.offset % kDiskBlock; }

  void restart(ReadGroup& group);
  void read(const FileExtent& extent, std::byte* room, ReadGroup& group);
  // Drops the reads that have not begun, of the groups for which `unwanted` holds.
  void withdraw(const std::function<bool(const ReadGroup&)>& unwanted);

  ReadGroup state_of(const ReadGroup& group);
  void wait(const ReadGroup& group, Watcher& watcher);
  Index bytes_read() const { return bytes_read_; }

 private:
  struct Read {
    std::shared_ptr<const StoredFile> file;
    Index offset;
    Index needed;  // The last block of a file may be short.
    std::byte* target;
    ReadGroup* group;
  };

  void work();

  std::mutex mutex_;
  std::condition_variable asked_;
  std::condition_variable finished_;
  std::deque<Read> queue_;
  bool stopping_ = false;
  std::atomic<Index> bytes_read_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace gloam
