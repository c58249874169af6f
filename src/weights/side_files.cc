#include "weights/side_files.h"

#include "base/error.h"

namespace gloam {
namespace {

// A model's own blobs/HASH, or blobs/XX/HASH in the store that all models share, where XX is the start of the hash.
bool is_hub_blob(const fs::path& path) {
  const fs::path folder = path.parent_path();
  return folder.filename() == "blobs" ||
         (folder.parent_path().filename() == "blobs" && folder.filename() == path.filename().string().substr(0, 2));
}

}  // namespace

void expect_copyable(const fs::path& source) {
  const fs::path real = fs::weakly_canonical(source);
  if (real.filename() != source.filename() && !is_hub_blob(real))
    fail("{} is a link to {}; if that is meant, put a copy in its place", source.string(), real.string());
}

void copy_side_file(const fs::path& source, const fs::path& destination) {
  constexpr Index kMaxBytes = 1'000'000'000;
  expect_copyable(source);
  write_file(destination, read_file(source, kMaxBytes));
}

}  // namespace gloam
