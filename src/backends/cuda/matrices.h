// A program's matrices, in the device's memory.
#pragma once

#include <map>

#include "backends/cuda/buffer.h"
#include "backends/cuda/plan.h"
#include "base/thread_pool.h"
#include "base/watcher.h"

namespace gloam::cuda {

// A product's branches, each followed by its gate: the order of its matrix's rows.
std::vector<const op::Linear*> parts_of(const Product& product);

class Matrices {
 public:
  // Reads nothing yet. What `lender` has is not held again.
  Matrices(const Plan& plan, Device& device, const Matrices* lender);

  Index bytes() const { return bytes_; }
  void load(const std::string& name, ThreadPool& pool, Watcher& watcher);

  WeightMatrix of(const Product& product) const;

 private:
  struct Entry {
    const Product* product;
    Index offset;
  };

  Device& device_;
  const Matrices* lender_;
  std::map<std::string, Entry> entries_;
  Index bytes_ = 0;
  Buffer memory_;
};

}  // namespace gloam::cuda
