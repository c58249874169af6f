// What the machine, its container and the environment allow.
#pragma once

#include <optional>
#include <string>

#include "base/file.h"
#include "base/types.h"

namespace gloam {

// The variable's value, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

// $XDG_CACHE_HOME, or ~/.cache.
fs::path user_cache_folder();

// $XDG_DATA_HOME, or ~/.local/share.
fs::path user_data_folder();

// Where gloam keeps what it can make again: $GLOAM_CACHE, or gloam/ in the user's cache folder.
fs::path gloam_cache_folder();

// As many as were asked for. For 0, the physical cores that this process may use, or its container's quota if less.
int thread_count(int asked);

// How many more bytes this process can take without swapping or passing its container's limit.
Index available_memory();

// The memory that this process has in use, mapped files included.
Index resident_memory();

// "2.3 GB", in powers of 1000.
std::string format_bytes(Index bytes);

}  // namespace gloam
