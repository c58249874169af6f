#include "backends/paged_cache.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"

namespace gloam {

namespace {

constexpr Index kMappingBytes = Index{4} << 20;

}  // namespace

KvPages& pages_of(const Sequence& sequence, Index operation) {
  if (sequence.cache == nullptr) fail("this graph needs a cache for each sequence");
  return static_cast<PagedKvCache*>(sequence.cache)->of_operation(operation);
}

void PagePool::append(KvPages& pages, CacheMode mode, const Sequence& sequence, Index new_keys, Index page_bytes) {
  pages.is_write_once = mode == CacheMode::kWriteOnce;
  Index old_keys = mode == CacheMode::kCausal ? sequence.cache->length() : 0;
  if (pages.is_write_once && sequence.cache->length() > 0) {
    if (new_keys > 0) fail("the rows to attend to can be given only in a sequence's first run");
    old_keys = pages.keys;
  }
  extend(pages, old_keys + new_keys, page_bytes);
}

void PagePool::extend(KvPages& pages, Index keys, Index page_bytes) {
  pages.page_bytes = page_bytes;
  while (std::ssize(pages.pages) * kBlockKeys < keys) pages.pages.push_back(take(page_bytes));
  pages.keys = keys;
}

std::byte* PagePool::take(Index bytes) {
  std::vector<std::byte*>& spare = spare_[bytes];
  if (spare.empty()) {
    // Several at a time, because a long context would otherwise need more mappings than a process may have.
    const Index count = std::clamp<Index>(kMappingBytes / bytes, 1, std::ssize(allocations_) + 1);
    std::byte* first = memory_->allocate(count * bytes);
    allocations_.push_back({first, count, bytes});
    for (Index index = count - 1; index >= 0; --index) spare.push_back(first + index * bytes);
  }
  std::byte* page = spare.back();
  spare.pop_back();
  return page;
}

void PagePool::give_back(Index bytes, std::vector<std::byte*>& pages) {
  std::vector<std::byte*>& spare = spare_[bytes];
  std::copy_if(pages.rbegin(), pages.rend(), std::back_inserter(spare),
               [&](std::byte* page) { return !leave_to_others(page); });
  pages.clear();
}

bool PagePool::release_spare() {
  for (auto& [bytes, spare] : spare_) std::ranges::sort(spare);
  return 0 < std::erase_if(allocations_, [&](const Allocation& each) {
           std::vector<std::byte*>& spare = spare_[each.page_bytes];
           const auto first = std::ranges::lower_bound(spare, each.first);
           const auto end = std::ranges::lower_bound(spare, each.first + each.pages * each.page_bytes);
           if (end - first < each.pages) return false;
           spare.erase(first, end);
           memory_->release(each.first);
           return true;
         });
}

std::byte* PagePool::share(std::byte* page) {
  ++further_holders_[page];
  return page;
}

std::byte* PagePool::unshare(Index bytes, std::byte* page) {
  if (!further_holders_.contains(page)) return page;
  std::byte* copy = take(bytes);
  memory_->copy(page, copy, bytes);
  leave_to_others(page);
  return copy;
}

bool PagePool::leave_to_others(std::byte* page) {
  const auto found = further_holders_.find(page);
  if (found == further_holders_.end()) return false;
  if (--found->second == 0) further_holders_.erase(found);
  return true;
}

PagedKvCache::~PagedKvCache() {
  for (KvPages& operation : operations_) pool_.give_back(operation.page_bytes, operation.pages);
}

void PagedKvCache::trim(Index length) {
  if (length >= length_) return;
  own_pages_from(std::max<Index>(length, 0));
  length_ = std::max<Index>(length, 0);
}

std::unique_ptr<KvCache> PagedKvCache::fork(Index length) const {
  auto other = std::make_unique<PagedKvCache>(pool_, std::ssize(operations_));
  other->length_ = std::clamp<Index>(length, 0, length_);
  for (std::size_t index = 0; index < operations_.size(); ++index) {
    KvPages& theirs = other->operations_[index];
    const KvPages& ours = operations_[index];
    theirs.page_bytes = ours.page_bytes;
    theirs.is_write_once = ours.is_write_once;
    theirs.keys = ours.is_write_once && other->length_ > 0 ? ours.keys : std::min(ours.keys, other->length_);
    for (std::byte* page : std::span(ours.pages).first(ceil_div(theirs.keys, kBlockKeys)))
      theirs.pages.push_back(pool_.share(page));
  }
  other->own_pages_from(other->length_);
  return other;
}

// For each operation, the size of its page and then the page.
std::string PagedKvCache::save_block(Index block) const {
  std::string saved;
  for (const KvPages& operation : operations_) {
    saved += bytes_of(std::span(&operation.page_bytes, 1));
    saved += pool_.memory().read(operation.pages.at(block), operation.page_bytes);
  }
  return saved;
}

void PagedKvCache::load_block(std::string_view saved, Index rows) {
  for (KvPages& operation : operations_) {
    Index bytes = 0;
    saved.remove_prefix(saved.copy(reinterpret_cast<char*>(&bytes), sizeof bytes));
    pool_.extend(operation, length_ + rows, bytes);
    pool_.memory().write(operation.pages[length_ / kBlockKeys], saved.substr(0, bytes));
    saved.remove_prefix(bytes);
  }
  length_ += rows;
}

// So that only full pages, to which nothing is written, stay shared.
void PagedKvCache::own_pages_from(Index row) {
  for (KvPages& operation : operations_) {
    if (operation.is_write_once && row > 0) continue;
    for (Index index = row / kBlockKeys; index < std::ssize(operation.pages); ++index)
      operation.pages[index] = pool_.unshare(operation.page_bytes, operation.pages[index]);
  }
}

}  // namespace gloam
