#include "backends/cpu/key_cache.h"

#include <algorithm>

namespace gloam::cpu {

std::byte* PagePool::take(Index bytes) {
  std::vector<std::byte*>& spare = spare_[bytes];
  if (spare.empty()) return owned_.emplace_back(bytes).data();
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
