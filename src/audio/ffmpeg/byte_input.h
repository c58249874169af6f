// A file, a pipe or bytes in memory as FFmpeg's only window on the world.
#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <string>

#include "base/file.h"

struct AVIOContext;

namespace gloam {

// An owning pointer to one of FFmpeg's objects, which are all freed through a pointer to their pointer.
template <class T, void (*Free)(T**)>
using Owned = std::unique_ptr<T, decltype([](T* object) { Free(&object); })>;

// The text of one of FFmpeg's error codes.
std::string describe_status(int status);

class ByteInput {
 public:
  // "-" is standard input. If there is `content`, the path only names it.
  ByteInput(const fs::path& path, std::optional<std::string_view> content, Watcher& watcher);
  ByteInput(const ByteInput&) = delete;
  ByteInput& operator=(const ByteInput&) = delete;
  ~ByteInput();

  AVIOContext* context() const { return context_; }

  // Exceptions cannot pass through FFmpeg, so call this after each call that may have read.
  void rethrow_failure() const;

 private:
  Index read(char* out, Index size);
  Index seek(Index offset, int whence);
  void spool();

  std::string name_;
  Watcher& watcher_;
  std::optional<std::string_view> content_;
  Index position_ = 0;  // In `content_`.
  std::optional<File> file_;
  int descriptor_ = 0;
  std::string peeked_;  // Taken from a pipe, and not yet handed on.
  std::exception_ptr failure_;
  AVIOContext* context_ = nullptr;
};

}  // namespace gloam
