// Reading a file that a user names, which may be a pipe.
#pragma once

#include "base/file.h"

namespace gloam {

// Reads to the end, however the bytes arrive, and refuses more than `max_bytes`. The wait can be cancelled.
std::string read_input(const fs::path& path, Index max_bytes, Watcher& watcher);

// The same from an open descriptor. `name` is for messages.
std::string read_input(int descriptor, std::string_view name, Index max_bytes, Watcher& watcher);

}  // namespace gloam
