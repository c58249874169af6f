#include "audio/ffmpeg/byte_input.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

#include "base/error.h"

extern "C" {
#include <libavformat/avio.h>
#include <libavutil/error.h>
#include <libavutil/mem.h>
}

namespace gloam {
namespace {

constexpr int kBufferBytes = 1 << 16;
constexpr int kPollMilliseconds = 100;
constexpr Index kSignatureBytes = 8;

// MP4, QuickTime and CAF files usually keep their index after their sound, so they cannot be read in one pass.
bool needs_seeking(std::string_view signature) { return signature.ends_with("ftyp") || signature.starts_with("caff"); }

}  // namespace

std::string describe_status(int status) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  av_strerror(status, text.data(), text.size());
  return text.data();
}

ByteInput::ByteInput(const fs::path& path, std::optional<std::string_view> content, Watcher& watcher)
    : name_(path == "-" ? "standard input" : path), watcher_(watcher), content_(content) {
  // Without O_NONBLOCK, opening a named pipe would wait for its writer where nothing can interrupt it.
  if (!content && path != "-") descriptor_ = file_.emplace(path, O_RDONLY | O_NONBLOCK).descriptor();
  bool seekable = content || lseek(descriptor_, 0, SEEK_CUR) == 0;
  if (!seekable) {
    std::string signature(kSignatureBytes, '\0');
    Index size = 0;
    for (Index count = 1; count > 0 && size < kSignatureBytes; size += count)
      count = read(&signature[size], kSignatureBytes - size);
    peeked_ = signature.substr(0, size);
    seekable = needs_seeking(peeked_);
    if (seekable) spool();
  }

  const auto on_read = [](void* self, std::uint8_t* out, int size) {
    auto& input = *static_cast<ByteInput*>(self);
    try {
      input.rethrow_failure();
      const Index count = input.read(reinterpret_cast<char*>(out), size);
      return count == 0 ? AVERROR_EOF : static_cast<int>(count);
    } catch (...) {
      input.failure_ = std::current_exception();
      return AVERROR_EXIT;
    }
  };
  const auto on_seek = [](void* self, std::int64_t offset, int whence) {
    return static_cast<ByteInput*>(self)->seek(offset, whence);
  };
  context_ = avio_alloc_context(static_cast<unsigned char*>(av_malloc(kBufferBytes)), kBufferBytes, /*write_flag=*/0,
                                this, on_read, nullptr, seekable ? +on_seek : nullptr);
  if (context_ == nullptr) throw std::bad_alloc();
}

ByteInput::~ByteInput() {
  av_free(context_->buffer);  // FFmpeg may have replaced the one that it was given.
  avio_context_free(&context_);
}

void ByteInput::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

Index ByteInput::read(char* out, Index size) {
  if (content_) {
    watcher_.poll();
    const auto count = static_cast<Index>(content_->copy(out, size, std::min(position_, std::ssize(*content_))));
    position_ += count;
    return count;
  }
  if (!peeked_.empty()) {
    const std::size_t count = peeked_.copy(out, size);
    peeked_.erase(0, count);
    return static_cast<Index>(count);
  }
  for (;;) {
    watcher_.poll();
    pollfd waiting{.fd = descriptor_, .events = POLLIN};
    if (poll(&waiting, 1, kPollMilliseconds) <= 0) continue;
    if (const Index count = ::read(descriptor_, out, size); count >= 0) return count;
    if (const int error = errno; error != EINTR && error != EAGAIN) {
      fail("cannot read {}: {}", name_, std::generic_category().message(error));
    }
  }
}

Index ByteInput::seek(Index offset, int whence) {
  if (content_) {
    if (whence == AVSEEK_SIZE) return std::ssize(*content_);
    return (whence & ~AVSEEK_FORCE) == SEEK_SET && offset >= 0 ? position_ = offset : -1;
  }
  if (whence != AVSEEK_SIZE) return lseek(descriptor_, offset, whence & ~AVSEEK_FORCE);
  struct stat status{};
  return fstat(descriptor_, &status) == 0 ? status.st_size : -1;
}

// Copies the pipe into a file without a name, and reads from that instead.
void ByteInput::spool() {
  std::string name = fs::temp_directory_path() / "gloam-XXXXXX";
  close(mkstemp(name.data()));
  File copy(name, O_RDWR);
  fs::remove(name);
  std::array<char, kBufferBytes> buffer;
  while (const Index count = read(buffer.data(), kBufferBytes))
    copy.write({buffer.data(), static_cast<std::size_t>(count)});
  descriptor_ = file_.emplace(std::move(copy)).descriptor();
  lseek(descriptor_, 0, SEEK_SET);
}

}  // namespace gloam
