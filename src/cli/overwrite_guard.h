// Keeps -o from destroying what the same call reads.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <vector>

#include "base/file.h"

namespace gloam::cli {

// Files are compared by device and inode, so links and other spellings make no difference.
class OverwriteGuard {
 public:
  // The files that the call would write.
  explicit OverwriteGuard(std::vector<fs::path> outputs);

  // Throws if an output is this file. "-" is whatever stdin is redirected from. `role` is such as "the recording".
  void protect(const std::string& file, std::string_view role) const;

  // The same for the files of a model's folder, or the parts of a GGUF file. It also refuses a new file that the model
  // would take for its own. Other files in the folder, such as an earlier output, may be replaced.
  void protect_model(const fs::path& model) const;

 private:
  std::vector<fs::path> outputs_;
  std::map<std::pair<dev_t, ino_t>, fs::path> replaced_;  // The outputs that are regular files already.
};

// Throws for a path that names nothing when it is checked, but could name an input when it is written:
// missing/../in.wav, or /dev/fd/3 before that is open.
void expect_resolvable(const fs::path& output);

}  // namespace gloam::cli
