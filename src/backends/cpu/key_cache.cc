#include "backends/cpu/key_cache.h"

#include <algorithm>

#include "backends/cpu/kernels/attention.h"

namespace gloam::cpu {

namespace {

constexpr Index kMappingBytes = Index{4} << 20;

}  // namespace

void PagePool::extend(KeyPages& pages, Index keys, Index page_bytes) {
  pages.page_bytes = page_bytes;
  while (std::ssize(pages.pages) * kBlockKeys < keys) pages.pages.push_back(take(page_bytes));
  pages.keys = keys;
}

std::byte* PagePool::take(Index bytes) {
  std::vector<std::byte*>& spare = spare_[bytes];
  if (spare.empty()) {
    // Several at a time, because a long context would otherwise need more mappings than a process may have.
    const Index count = std::clamp<Index>(kMappingBytes / bytes, 1, std::ssize(owned_) + 1);
    std::byte* first = owned_.emplace_back(count * bytes).data();
    for (Index index = count - 1; index >= 0; --index) spare.push_back(first + index * bytes);
  }
  std::byte* page = spare.back();
  spare.pop_back();
  return page;
}

void PagePool::give_back(Index bytes, std::vector<std::byte*>& pages) {
  std::vector<std::byte*>& spare = spare_[bytes];
  spare.insert(spare.end(), pages.rbegin(), pages.rend());
  pages.clear();
}

CpuCache::~CpuCache() {
  for (KeyPages& operation : operations_) pool_.give_back(operation.page_bytes, operation.pages);
}

void CpuCache::trim(Index length) { length_ = std::clamp<Index>(length, 0, length_); }

}  // namespace gloam::cpu
