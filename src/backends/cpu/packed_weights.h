// A plan's matrices as strips, kept in a disposable file so that a second start only has to map it.
#pragma once

#include <map>
#include <string>

#include "backends/cpu/plan.h"
#include "base/memory.h"
#include "base/thread_pool.h"

namespace gloam::cpu {

// Where packed weights are kept, and what they were made from.
struct PackedCache {
  fs::path folder;     // Empty for no cache.
  std::string source;  // Names the file, so a source that changes replaces its old file.
  std::string stamp;   // Changes whenever the source's content may have.
};

class PackedWeights {
 public:
  // Lays the matrices out, and touches none of them. Those that `lender` has are not held a second time.
  explicit PackedWeights(const Plan& plan, const PackedWeights* lender = nullptr);

  Index bytes() const { return bytes_; }

  // Maps the cached file, or packs the weights and tries to leave one. `name` tells apart the plans of one source.
  void load(const PackedCache& cache, const std::string& name, ThreadPool& pool, Watcher& watcher);

  // Each head has whole strips of its own.
  const std::byte* strips_of(const op::Linear& linear, const StripLayout& layout) const;

 private:
  struct Entry {
    const op::Linear* linear;
    StripLayout layout;
  };

  static std::string describe(const Entry& entry);
  std::string describe() const;
  bool try_to_map(const fs::path& path, const std::string& trailer, ThreadPool& pool, Watcher& watcher);
  void pack(const std::string& name, ThreadPool& pool, Watcher& watcher);
  void save(const fs::path& path, const std::string& trailer, Watcher& watcher) const;

  std::vector<Entry> entries_;
  std::map<std::string, Index> offsets_;  // By describe(entry).
  const PackedWeights* lender_;
  Index bytes_ = 0;
  Pages memory_;
};

}  // namespace gloam::cpu
