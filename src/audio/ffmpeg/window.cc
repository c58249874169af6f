#include "audio/ffmpeg/window.h"

#include <algorithm>

extern "C" {
#include <libavformat/avio.h>
#include <libavutil/error.h>
#include <libavutil/mem.h>
}

namespace gloam {
namespace {

constexpr int kBufferBytes = 1 << 16;
constexpr Index kFurthestSeek = Index{1} << 61;

}  // namespace

template <class Work>
Index Window::guarded(const Work& work) {
  try {
    rethrow_failure();
    return work();
  } catch (...) {
    failure_ = std::current_exception();
    return AVERROR_EXIT;
  }
}

Window::Window(ByteInput& input, Index begin) : input_(input), begin_(begin), position_(begin), layout_(input, begin) {
  // These usually keep their index after their sound, and WavPack its tags, so they cannot be read in one pass.
  if (layout_.container() == Container::kMp4 || layout_.container() == Container::kCaf ||
      input.read(begin, 4) == "wvpk")
    input.spool();

  const auto on_read = [](void* self, std::uint8_t* out, int size) {
    auto& window = *static_cast<Window*>(self);
    const Index count = window.guarded([&] { return window.read(reinterpret_cast<char*>(out), size); });
    return count == 0 ? AVERROR_EOF : static_cast<int>(count);
  };
  const auto on_seek = [](void* self, std::int64_t offset, int whence) {
    auto& window = *static_cast<Window*>(self);
    return window.guarded([&] { return window.seek(offset, whence & ~AVSEEK_FORCE); });
  };
  context_ = avio_alloc_context(static_cast<unsigned char*>(av_malloc(kBufferBytes)), kBufferBytes, /*write_flag=*/0,
                                this, on_read, nullptr, on_seek);
  if (context_ == nullptr) throw std::bad_alloc();
  if (!input.size()) context_->seekable = 0;
}

Window::~Window() {
  av_free(context_->buffer);  // FFmpeg may have replaced the one that it was given.
  avio_context_free(&context_);
}

void Window::rethrow_failure() const {
  if (failure_) std::rethrow_exception(failure_);
}

Index Window::read(char* out, Index size) {
  size = std::min(size, layout_.readable_end(position_) - position_);
  if (size <= 0) return 0;
  const Index count = input_.read_some(position_, out, size);
  position_ += count;
  // The layout may yet look at the last bytes that a header promised.
  input_.forget_before(position_ - kBufferBytes);
  return count;
}

Index Window::seek(Index offset, int whence) {
  // A pipe's size is 0, as in FFmpeg's own pipes. Given an error instead, its MP3 reader distrusts the stated length.
  if (!input_.size()) return whence == AVSEEK_SIZE ? 0 : AVERROR(ESPIPE);
  if (whence == AVSEEK_SIZE) {
    const Index size = input_.size().value_or(begin_);
    return std::min(size, layout_.readable_end(size)) - begin_;
  }
  if (whence != SEEK_SET || offset < 0 || offset > kFurthestSeek) return AVERROR(EINVAL);
  position_ = begin_ + offset;
  return offset;
}

}  // namespace gloam
