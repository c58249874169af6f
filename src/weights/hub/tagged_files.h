// Models that a tag picks from among a repository's many: GGUF files and Piper's voices.
#pragma once

#include "weights/hub/repository.h"

namespace gloam {

// Each returns the file to open.
fs::path fetch_gguf(Repository& repository);
fs::path fetch_voice(Repository& repository, Watcher& watcher);

// These name the problem, and list the tags that could be given. GGUF files need a listing with sizes.
[[noreturn]] void fail_with_ggufs(const Repository& repository, const Listing& listing, std::string_view problem);
[[noreturn]] void fail_with_voices(const Repository& repository, const Listing& listing, std::string_view problem);

}  // namespace gloam
