// A folder that appears whole on commit(), in place of any that is there, or not at all.
#pragma once

#include <optional>

#include "base/file.h"

namespace gloam {

// It is drafted beside its destination under a fixed name, so the next attempt clears what a killed one left, and a
// second writer waits for the first.
class AtomicFolder {
 public:
  AtomicFolder(const fs::path& path, Watcher& watcher);
  AtomicFolder(const AtomicFolder&) = delete;
  AtomicFolder& operator=(const AtomicFolder&) = delete;
  ~AtomicFolder();

  const fs::path& draft() const { return draft_; }
  void commit();

 private:
  fs::path lock_path() const { return fs::path(draft_).replace_extension(".gloam.lock"); }

  fs::path path_;
  fs::path draft_;
  std::optional<File> lock_;
};

}  // namespace gloam
