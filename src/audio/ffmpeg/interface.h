// What every user of FFmpeg's C interface needs.
#pragma once

#include <array>
#include <memory>
#include <string>

extern "C" {
#include <libavutil/error.h>
}

namespace gloam {

// An owning pointer to one of FFmpeg's objects, which are all freed through a pointer to their pointer.
template <class T, void (*Free)(T**)>
struct FreeThroughPointer {
  void operator()(T* object) const { Free(&object); }
};
template <class T, void (*Free)(T**)>
using Owned = std::unique_ptr<T, FreeThroughPointer<T, Free>>;

// The text of one of FFmpeg's error codes.
inline std::string describe_status(int status) {
  std::array<char, AV_ERROR_MAX_STRING_SIZE> text{};
  av_strerror(status, text.data(), text.size());
  return text.data();
}

}  // namespace gloam
