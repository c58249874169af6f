#include "base/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace gloam {
namespace {

[[noreturn]] void fail_to(std::string_view action, const fs::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail("cannot {} {}: {}", action, path.string(), reason);
}

struct stat status_of(const File& file) {
  struct stat status{};
  if (fstat(file.descriptor(), &status) != 0) fail_to("examine", file.path());
  return status;
}

bool is_device_or_pipe(const fs::path& path) {
  std::error_code missing;
  return fs::is_other(path, missing);
}

// Where a write to `path` lands: replacing a link would leave the file that it names unchanged.
fs::path destination_of(const fs::path& path) { return is_device_or_pipe(path) ? path : fs::weakly_canonical(path); }

fs::path draft_for(const fs::path& path) {
  if (is_device_or_pipe(path)) return path;
  if (fs::is_directory(path)) fail("cannot write {}: it is a folder", path.string());
  const fs::path folder = fs::absolute(destination_of(path)).parent_path();
  if (access(folder.c_str(), W_OK) != 0) fail_to("write", path);
  return folder / fmt::format(".gloam-{:08x}.partial", std::random_device()());
}

}  // namespace

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) fail_to((flags & O_ACCMODE) == O_RDONLY ? "read" : "write", path_);
}

File::File(File&& other) noexcept : path_(std::move(other.path_)), descriptor_(std::exchange(other.descriptor_, -1)) {}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

Index File::size() const { return status_of(*this).st_size; }

bool File::is_deleted() const { return status_of(*this).st_nlink == 0; }

std::string File::stamp() const {
  const struct stat status = status_of(*this);
  return fmt::format("{}:{}:{}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
}

File File::reopen_for_direct_reads() const {
  // By its descriptor, since its name may have passed to another file.
  File twin(fmt::format("/proc/self/fd/{}", descriptor_), O_RDONLY);
  twin.set_path(path_);
  fcntl(twin.descriptor_, F_SETFL, O_DIRECT);
  return twin;
}

void File::write_at(Index offset, std::string_view bytes) const {
  for (Index done = 0; done < std::ssize(bytes);) {
    const Index count = pwrite(descriptor_, bytes.data() + done, bytes.size() - done, offset + done);
    if (count < 0 && errno != EINTR) fail_to("write", path_);
    done += std::max<Index>(count, 0);
  }
}

void File::read_at(Index offset, void* out, Index size, Index room) const {
  for (Index done = 0; done < size;) {
    const Index count = pread(descriptor_, static_cast<char*>(out) + done, std::max(size, room) - done, offset + done);
    if (count == 0) fail("cannot read {}: it ends before byte {}", path_.string(), offset + size);
    if (count < 0 && errno != EINTR) fail_to("read", path_);
    done += std::max<Index>(count, 0);
  }
}

void File::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const Index count = ::write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_to("write", path_);
    bytes.remove_prefix(std::max<Index>(count, 0));
  }
}

void File::truncate(Index size) {
  if (ftruncate(descriptor_, size) != 0) fail_to("write", path_);
}

void File::sync() {
  if (fsync(descriptor_) != 0) fail_to("write", path_);
}

void File::lock(Watcher& watcher) {
  for (int attempt = 1; flock(descriptor_, LOCK_EX | LOCK_NB) != 0; ++attempt) {
    if (errno != EWOULDBLOCK) fail_to("lock", path_);
    if (attempt == 20) watcher.note(fmt::format("waiting for another process, which holds {}", path_.string()));
    watcher.poll();
    usleep(50'000);
  }
}

std::string read_file(const fs::path& path, Index max_bytes) {
  const File file(path, O_RDONLY | O_NONBLOCK);
  if (!S_ISREG(status_of(file).st_mode)) fail("cannot read {}: it is not a regular file", path.string());
  const Index size = file.size();
  if (size > max_bytes) fail("{} has {} bytes; the limit for such a file is {}", path.string(), size, max_bytes);
  std::string bytes(size, '\0');
  file.read_at(0, bytes.data(), size);
  return bytes;
}

AtomicFile::AtomicFile(const fs::path& path) : AtomicFile(destination_of(path), draft_for(path)) {}

AtomicFile::AtomicFile(fs::path path, fs::path draft)
    : draft_path_(std::move(draft)), draft_(draft_path_, O_WRONLY | O_CREAT | O_TRUNC), pending_(draft_path_ != path) {
  // A private file stays private when it is replaced.
  struct stat old{};
  if (pending_ && stat(path.c_str(), &old) == 0) fchmod(draft_.descriptor(), old.st_mode & ACCESSPERMS);
  draft_.set_path(std::move(path));
}

AtomicFile::~AtomicFile() {
  if (pending_) unlink(draft_path_.c_str());
}

void AtomicFile::commit() {
  if (!pending_) return;
  draft_.sync();
  if (rename(draft_path_.c_str(), draft_.path().c_str()) != 0) fail_to("write", draft_.path());
  pending_ = false;
}

void write_file(const fs::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

void make_folders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail("cannot make the folder {}: {}", path.string(), error.message());
}

bool stays_inside(const fs::path& name) {
  return !name.empty() && name.is_relative() && name.native().find('\0') == std::string::npos &&
         std::ranges::none_of(name, [](const fs::path& part) { return part == ".."; });
}

}  // namespace gloam
