// A file or a pipe as FFmpeg's only window on the world.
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

class ByteInput {
 public:
  // "-" is standard input.
  ByteInput(const fs::path& path, Watcher& watcher);
  ByteInput(const ByteInput&) = delete;
  ByteInput& operator=(const ByteInput&) = delete;
  ~ByteInput();

  AVIOContext* context() const { return context_; }

  // Exceptions cannot pass through FFmpeg, so call this after each call that may have read.
  void rethrow_failure() const;

 private:
  Index read(char* out, Index size);
  Index seek(Index offset, int whence) const;
  void spool();

  std::string name_;
  Watcher& watcher_;
  std::optional<File> file_;
  int descriptor_ = 0;
  std::string peeked_;  // Taken from a pipe, and not yet handed on.
  std::exception_ptr failure_;
  AVIOContext* context_ = nullptr;
};

}  // namespace gloam
