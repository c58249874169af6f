// A plan's matrices as strips.
#pragma once

#include <map>
#include <string>

#include "backends/cpu/plan.h"
#include "backends/packed_file.h"

namespace gloam::cpu {

class PackedWeights {
 public:
  // Lays the matrices out, and touches none of them. Those that `lender` has are not held a second time.
  explicit PackedWeights(const Plan& plan, const PackedWeights* lender = nullptr);

  Index bytes() const { return bytes_; }

  // `name` tells apart the plans of one source.
  void load(const WeightSource& source, const std::string& name, ThreadPool& pool, Watcher& watcher);

  // Each head has whole strips of its own.
  const std::byte* strips_of(const op::Linear& linear, const StripLayout& layout) const;

 private:
  struct Entry {
    const op::Linear* linear;
    StripLayout layout;
  };

  static std::string describe(const Entry& entry);
  std::string describe() const;
  void pack(const std::string& stage, std::byte* memory, ThreadPool& pool, Watcher& watcher) const;

  std::vector<Entry> entries_;
  std::map<std::string, Index> offsets_;  // By describe(entry).
  const PackedWeights* lender_;
  Index bytes_ = 0;
  Pages memory_;
};

}  // namespace gloam::cpu
