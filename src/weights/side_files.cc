#include "weights/side_files.h"

#include "base/error.h"

namespace gloam {

void copy_side_file(const fs::path& source, const fs::path& destination) {
  constexpr Index kMaxBytes = 1'000'000'000;
  const fs::path real = fs::weakly_canonical(source);
  const bool is_in_hub_cache = real.parent_path().filename() == "blobs";
  if (real.filename() != source.filename() && !is_in_hub_cache)
    fail("{} is a link to {}; if that is meant, put a copy in its place", source.string(), real.string());
  write_file(destination, read_file(real, kMaxBytes));
}

}  // namespace gloam
