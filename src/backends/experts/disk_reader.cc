#include "backends/experts/disk_reader.h"

namespace gloam {
namespace {

// Enough in flight to keep an SSD busy, and little enough that a wrong guess is soon over.
constexpr int kThreads = 4;
constexpr Index kReadBytes = Index{4} << 20;
constexpr std::chrono::milliseconds kPollTime{50};

}  // namespace

DiskReader::~DiskReader() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  asked_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void DiskReader::restart(ReadGroup& group) {
  const std::scoped_lock lock(mutex_);
  group = {.unfinished = group.unfinished};
}

void DiskReader::read(const FileExtent& extent, std::byte* room, ReadGroup& group) {
  if (extent.size == 0) return;
  while (std::ssize(threads_) < kThreads) threads_.emplace_back([this] { work(); });
  const Index needed = start_of(extent) + extent.size;
  const std::scoped_lock lock(mutex_);
  for (Index done = 0; done < needed; done += kReadBytes, ++group.unfinished) {
    queue_.push_back({extent.file, extent.offset - start_of(extent) + done, std::min(kReadBytes, needed - done),
                      room + done, &group});
    asked_.notify_one();
  }
}

void DiskReader::withdraw(const std::function<bool(const ReadGroup&)>& unwanted) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(queue_, [&](const Read& read) {
    if (!unwanted(*read.group)) return false;
    --read.group->unfinished;
    return read.group->incomplete = true;
  });
}

ReadGroup DiskReader::state_of(const ReadGroup& group) {
  const std::scoped_lock lock(mutex_);
  return group;
}

void DiskReader::wait(const ReadGroup& group, Watcher& watcher) {
  for (;; watcher.poll()) {
    std::unique_lock lock(mutex_);
    if (finished_.wait_for(lock, kPollTime, [&] { return group.unfinished == 0; })) return;
  }
}

void DiskReader::work() {
  std::unique_lock lock(mutex_);
  for (;;) {
    asked_.wait(lock, [&] { return stopping_ || !queue_.empty(); });
    if (stopping_) return;
    const Read read = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    std::exception_ptr failure;
    try {
      read.file->open(StoredFile::Reading::kDirect)
          ->read_at(read.offset, read.target, read.needed, round_up(read.needed, kDiskBlock));
      bytes_read_ += read.needed;
    } catch (...) {
      failure = std::current_exception();
    }
    lock.lock();
    if (failure) *read.group = {read.group->unfinished, /*incomplete=*/true, failure};
    if (--read.group->unfinished == 0) finished_.notify_all();
  }
}

}  // namespace gloam
