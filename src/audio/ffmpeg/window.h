// The bytes of one recording, as FFmpeg's only window on the world.
#pragma once

#include <exception>

#include "audio/ffmpeg/layout.h"

struct AVIOContext;

namespace gloam {

class Window {
 public:
  // FFmpeg sees `begin` as offset 0, and the end of the recording that starts there as the end of the file.
  Window(ByteInput& input, Index begin);
  Window(const Window&) = delete;
  Window& operator=(const Window&) = delete;
  ~Window();

  AVIOContext* context() const { return context_; }
  Layout& layout() { return layout_; }
  Index begin() const { return begin_; }

  // Exceptions cannot pass through FFmpeg, so call this after each call that may have read.
  void rethrow_failure() const;

 private:
  template <class Work>
  Index guarded(const Work& work);
  Index read(char* out, Index size);
  Index seek(Index offset, int whence);

  ByteInput& input_;
  Index begin_;
  Index position_;  // In the input.
  Layout layout_;
  std::exception_ptr failure_;
  AVIOContext* context_ = nullptr;
};

}  // namespace gloam
