#include "audio/ffmpeg/byte_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.h"

namespace gloam {
namespace {

constexpr int kPipeBytes = 1 << 16;
constexpr int kPollMilliseconds = 100;

Index copy_from(std::string_view bytes, Index offset, char* out, Index size) {
  return static_cast<Index>(bytes.copy(out, size, std::min(offset, std::ssize(bytes))));
}

// After a read that failed.
void expect_passing_error(const std::string& name) {
  if (const int error = errno; error != EINTR && error != EAGAIN)
    fail("cannot read {}: {}", name, std::generic_category().message(error));
}

}  // namespace

ByteInput::ByteInput(const fs::path& path, std::optional<std::string_view> content, Watcher& watcher)
    : name_(path == "-" ? "standard input" : path), watcher_(watcher), content_(content) {
  if (content) return;
  // Without O_NONBLOCK, opening a named pipe would wait for its writer where nothing can interrupt it.
  if (path != "-") descriptor_ = file_.emplace(path, O_RDONLY | O_NONBLOCK).descriptor();
  struct stat status{};
  is_pipe_ = fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode) || lseek(descriptor_, 0, SEEK_CUR) != 0;
}

std::optional<Index> ByteInput::size() const {
  if (content_) return std::ssize(*content_);
  struct stat status{};
  if (is_pipe_ || fstat(descriptor_, &status) != 0) return std::nullopt;
  return origin_ + status.st_size;
}

Index ByteInput::read_some(Index offset, char* out, Index size) {
  watcher_.poll();
  if (content_) return copy_from(*content_, offset, out, size);
  if (is_pipe_) {
    while (origin_ + std::ssize(held_) <= offset) {
      if (!receive()) return 0;
    }
    return copy_from(held_, offset - origin_, out, size);
  }
  for (;;) {
    if (const Index count = pread(descriptor_, out, size, offset - origin_); count >= 0) return count;
    expect_passing_error(name_);
  }
}

std::string ByteInput::read(Index offset, Index size) {
  std::string bytes(size, '\0');
  Index filled = 0;
  for (Index count = 1; count > 0 && filled < size; filled += count)
    count = read_some(offset + filled, &bytes[filled], size - filled);
  bytes.resize(filled);
  return bytes;
}

void ByteInput::forget_before(Index offset) { forgotten_ = std::max(forgotten_, offset); }

// Adds to `held_` what the pipe has next. False at its end.
bool ByteInput::receive() {
  const Index unwanted = std::min(forgotten_ - origin_, std::ssize(held_));
  held_.erase(0, unwanted);
  origin_ += unwanted;
  std::array<char, kPipeBytes> buffer;
  while (!pipe_ended_) {
    watcher_.poll();
    pollfd waiting{.fd = descriptor_, .events = POLLIN};
    if (poll(&waiting, 1, kPollMilliseconds) <= 0) continue;
    const Index count = ::read(descriptor_, buffer.data(), buffer.size());
    if (count > 0) {
      held_.append(buffer.data(), count);
      return true;
    }
    if (count < 0) expect_passing_error(name_);
    pipe_ended_ = count == 0;
  }
  return false;
}

void ByteInput::spool() {
  if (!is_pipe_) return;
  std::string name = fs::temp_directory_path() / "gloam-XXXXXX";
  close(mkstemp(name.data()));
  File copy(name, O_RDWR);
  fs::remove(name);
  const Index first = origin_;
  do {
    copy.write(held_);
    forget_before(origin_ + std::ssize(held_));
  } while (receive());
  descriptor_ = file_.emplace(std::move(copy)).descriptor();
  origin_ = first;
  is_pipe_ = false;
}

}  // namespace gloam
