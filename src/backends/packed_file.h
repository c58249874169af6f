// Weights in a back end's own layout, kept in a disposable file so that a second start only has to map it.
#pragma once

#include <functional>
#include <string>

#include "base/memory.h"
#include "base/thread_pool.h"

namespace gloam {

// What a graph's weights come from, and where anything that is made of them may be kept.
struct WeightSource {
  fs::path cache_folder;  // Empty for no cache.
  std::string name;       // It names the cached files, so a source that changes replaces its old ones.
  std::string stamp;      // Changes whenever the source's content may have.
};

struct Packing {
  std::string name;    // Tells apart the packings of one source.
  std::string layout;  // Any text that changes whenever the same weights would give other bytes.
  Index bytes = 0;
  std::function<void(std::byte* zeroed)> pack;
};

// The files that have been made from the source of that name, with their checksums. For an empty name, from any.
std::vector<fs::path> packed_files(const fs::path& cache_folder, const std::string& source_name);

// Maps the cached file if it is sound. Otherwise packs the weights, and tries to leave a file.
Pages load_packed(const WeightSource& source, const Packing& packing, ThreadPool& pool, Watcher& watcher);

}  // namespace gloam
