// What the Hugging Face cache holds, and freeing it.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/file.h"

namespace gloam {

// A repository, or one of its GGUF models.
struct CachedModel {
  std::string name;  // The id, and for a GGUF its tag.
  fs::path repository;
  std::set<fs::path> files;     // In its snapshots. Most are links to blobs.
  std::set<fs::path> openings;  // What gloam opens it by: each snapshot, or each GGUF's parts.
  Index bytes = 0;
};

// In order of name.
std::vector<CachedModel> cached_models();

// A blob that another model links to stays. Returns the bytes freed.
Index remove_cached(const CachedModel& model);

}  // namespace gloam
