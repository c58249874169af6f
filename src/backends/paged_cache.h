// A paged KV cache in the host's memory, whose forks share pages until one writes. A page holds one block of keys for
// every head of one operation.
#pragma once

#include <map>
#include <unordered_map>
#include <vector>

#include "base/memory.h"
#include "graph/program.h"

namespace gloam {

inline constexpr Index kBlockKeys = 128;

// One sequence's pages for one attention operation.
struct KvPages {
  std::vector<std::byte*> pages;
  Index page_bytes = 0;
  Index keys = 0;              // As of the latest run, finished or not.
  bool is_write_once = false;  // Its keys come in the first run, and are not rows of the sequence.
  std::vector<float> latest_selection;
};

// Pages that finished sequences gave back are handed to the next ones, so memory follows the busiest moment and not
// the length of the job.
class PagePool {
 public:
  // Gives `pages` room for `keys` in all.
  void extend(KvPages& pages, Index keys, Index page_bytes);
  void give_back(Index bytes, std::vector<std::byte*>& pages);

  // Each holder of a page gives it back. None may write to it before unshare(), which gives a copy if there are others.
  std::byte* share(std::byte* page);
  std::byte* unshare(Index bytes, std::byte* page);

 private:
  // False if there is no other.
  bool leave_to_others(std::byte* page);
  std::byte* take(Index bytes);

  std::vector<Pages> owned_;
  std::map<Index, std::vector<std::byte*>> spare_;  // By size.
  std::unordered_map<std::byte*, Index> further_holders_;
};

class PagedKvCache : public KvCache {
 public:
  PagedKvCache(PagePool& pool, Index operations) : pool_(pool), operations_(operations) {}
  PagedKvCache(const PagedKvCache&) = delete;
  PagedKvCache& operator=(const PagedKvCache&) = delete;
  ~PagedKvCache() override;

  Index length() const override { return length_; }
  void trim(Index length) override;
  std::unique_ptr<KvCache> fork(Index length) const override;
  Index block_rows() const override { return kBlockKeys; }
  std::string save_block(Index block) const override;
  void load_block(std::string_view saved, Index rows) override;

  void advance(Index rows) { length_ += rows; }
  KvPages& of_operation(Index index) { return operations_[index]; }

 private:
  void own_pages_from(Index row);

  PagePool& pool_;
  std::vector<KvPages> operations_;
  Index length_ = 0;
};

}  // namespace gloam
