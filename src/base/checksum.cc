#include "base/checksum.h"

#include <fcntl.h>

#include <algorithm>
#include <fstream>

#include "base/error.h"

namespace gloam {
namespace {

constexpr Index kChunkBytes = Index{1} << 20;
constexpr Index kChunksBetweenPolls = 64;
constexpr Index kMaxRecordBytes = 1000;

fs::path record_path(const fs::path& path) { return path.string() + ".sum"; }

std::string checksum_of(const File& file, ThreadPool& pool, Watcher& watcher, const Pages& view = {}) {
  const std::hash<std::string_view> hash;
  const Index size = file.size();
  std::vector<std::size_t> hashes(ceil_div(size, kChunkBytes));
  std::vector<std::string> buffers(pool.size());
  for (Index first = 0; first < std::ssize(hashes); first += kChunksBetweenPolls) {
    watcher.poll();
    view.fault_in(first * kChunkBytes, kChunksBetweenPolls * kChunkBytes);
    pool.run(std::min(kChunksBetweenPolls, std::ssize(hashes) - first), [&](Index task, int thread) {
      const Index offset = (first + task) * kChunkBytes;
      std::string& chunk = buffers[thread];
      chunk.resize(std::min(kChunkBytes, size - offset));
      file.read_at(offset, chunk.data(), std::ssize(chunk));
      hashes[first + task] = hash(chunk);
    });
  }
  return fmt::format("{:016x}\n", hash(bytes_of(std::span(hashes))));
}

// A checksum that was confirmed in this state need not be confirmed again.
std::string state_of(const File& file) {
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  return fmt::format("{} {}\n", file.stamp(), boot);
}

}  // namespace

void record_checksum(const fs::path& path, ThreadPool& pool, Watcher& watcher) {
  const File file(path, O_RDONLY);
  const std::string state = state_of(file);
  write_file(record_path(path), checksum_of(file, pool, watcher) + state);
}

bool is_intact(const fs::path& path, ThreadPool& pool, Watcher& watcher, const Pages& view) {
  bool intact = false;
  try {
    const File file(path, O_RDONLY);
    const std::string record = read_file(record_path(path), kMaxRecordBytes);
    const std::string state = state_of(file);
    if (record.ends_with(state)) return true;
    const std::string checksum = checksum_of(file, pool, watcher, view);
    intact = record.starts_with(checksum);
    if (intact) {
      write_file(record_path(path), checksum + state);
    } else {
      fs::remove(record_path(path));
      watcher.warn(fmt::format("{} was damaged, so it is made again", path.string()));
    }
  } catch (const std::runtime_error&) {
    return intact;  // A file that cannot be read is made again, and one in a read-only cache is checked every time.
  }
  return intact;
}

void forget_checksum(const fs::path& path) {
  std::error_code ignored;
  fs::remove(record_path(path), ignored);
}

}  // namespace gloam
