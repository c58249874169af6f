// A paged KV cache, whose forks share pages until one writes. A page holds one block of keys for every head of one
// operation.
#pragma once

#include <algorithm>
#include <map>
#include <unordered_map>
#include <vector>

#include "base/memory.h"
#include "graph/operations.h"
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

// Where pages lie. This one is the host's memory; a GPU's back end has its own.
class PageMemory {
 public:
  virtual ~PageMemory() = default;

  virtual std::byte* allocate(Index bytes) {
    Pages pages(bytes);
    std::byte* first = pages.data();
    return owned_.emplace(first, std::move(pages)).first->first;
  }
  virtual void release(std::byte* first) { owned_.erase(first); }
  virtual void copy(const std::byte* from, std::byte* to, Index bytes) { std::copy_n(from, bytes, to); }
  // Valid until the next call.
  virtual std::string_view read(const std::byte* page, Index bytes) { return bytes_of(std::span(page, bytes)); }
  virtual void write(std::byte* page, std::string_view bytes) {
    bytes.copy(reinterpret_cast<char*>(page), bytes.size());
  }

 private:
  std::map<std::byte*, Pages> owned_;
};

// Pages that finished sequences gave back are handed to the next ones, so memory follows the busiest moment and not
// the length of the job.
class PagePool {
 public:
  explicit PagePool(std::unique_ptr<PageMemory> memory = std::make_unique<PageMemory>()) : memory_(std::move(memory)) {}

  PageMemory& memory() const { return *memory_; }

  // Gives `pages` room for the keys that a run brings, after those that `mode` keeps.
  void append(KvPages& pages, CacheMode mode, const Sequence& sequence, Index new_keys, Index page_bytes);
  // Gives `pages` room for `keys` in all.
  void extend(KvPages& pages, Index keys, Index page_bytes);
  void give_back(Index bytes, std::vector<std::byte*>& pages);
  // Frees each allocation of which no page is in use. False if there is none.
  bool release_spare();

  // Each holder of a page gives it back. None may write to it before unshare(), which gives a copy if there are others.
  std::byte* share(std::byte* page);
  std::byte* unshare(Index bytes, std::byte* page);

 private:
  struct Allocation {
    std::byte* first;
    Index pages;
    Index page_bytes;
  };

  // False if there is no other.
  bool leave_to_others(std::byte* page);
  std::byte* take(Index bytes);

  std::unique_ptr<PageMemory> memory_;
  std::vector<Allocation> allocations_;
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

// Of one operation. Throws if the sequence has no cache.
KvPages& pages_of(const Sequence& sequence, Index operation);

}  // namespace gloam
