// A file, a pipe or bytes in memory, all read by offset.
#pragma once

#include <optional>
#include <string>

#include "base/file.h"

namespace gloam {

class ByteInput {
 public:
  // "-" is standard input. If there is `content`, the path only names it.
  ByteInput(const fs::path& path, std::optional<std::string_view> content, Watcher& watcher);

  // For messages.
  const std::string& name() const { return name_; }

  // Unknown for a pipe.
  std::optional<Index> size() const;

  // Waits only for the first byte. Returns 0 at the end.
  Index read_some(Index offset, char* out, Index size);

  // Shorter than `size` only at the end.
  std::string read(Index offset, Index size);

  // Promises that nothing before `offset` will be read from a pipe, which must hold all else that has come.
  void forget_before(Index offset);

  // Copies the rest of a pipe into a file without a name, and reads from that instead.
  void spool();

 private:
  bool receive();

  std::string name_;
  Watcher& watcher_;
  std::optional<std::string_view> content_;
  std::optional<File> file_;
  int descriptor_ = 0;
  bool is_pipe_ = false;
  bool pipe_ended_ = false;
  std::string held_;  // The latest bytes of a pipe.
  Index origin_ = 0;  // The offset of the first of them, or of the first that was spooled.
  Index forgotten_ = 0;
};

}  // namespace gloam
