#include "base/memory.h"

#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <limits>
#include <memory>
#include <set>
#include <utility>

#include "base/out_of_memory.h"
#include "base/system.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace gloam {
namespace {

// AddressSanitizer does not watch mappings by itself, so each has a tail that it is told to guard.
constexpr Index kGuardBytes = 256;

constexpr Index kMarginBytes = 32'000'000;  // For stacks, code that has yet to run, and small allocations.

constexpr int kPopulateRead = 22;  // MADV_POPULATE_READ, which the headers for older systems lack.

struct Ledger {
  std::atomic<Index> in_pages = 0;
  std::multiset<Index> limits = {std::numeric_limits<Index>::max()};
  Index outside_pages = 0;
  std::vector<Reclaimable*> caches;

  Index limit() const { return *limits.begin(); }
} ledger;

// The child of a fork has its parent's pages, but cannot use or free the models that own them.
void forget_models() {
  std::construct_at(&ledger.limits, Ledger().limits);
  std::construct_at(&ledger.caches);
}

[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, forget_models);

void make_room(Index size) {
  while (memory_room() < size) {
    if (std::ranges::any_of(ledger.caches, [](Reclaimable* cache) { return cache->reclaim(); })) continue;
    fail<OutOfMemory>("this work needs more than {} of memory; raise --memory, or shorten the input",
                      format_bytes(ledger.limit()));
  }
}

void* map(Index size, int protection, int flags, int descriptor) {
  make_room(size);
  void* data = mmap(nullptr, size + kGuardBytes, protection, flags, descriptor, 0);
  if (data == MAP_FAILED)
    fail<OutOfMemory>("out of memory: the system refused {}; try a lower --precision", format_bytes(size));
  ledger.in_pages += size;
  madvise(data, size, MADV_HUGEPAGE);  // Only advice: weights and activations outgrow the TLB with small pages.
  ASAN_POISON_MEMORY_REGION(static_cast<char*>(data) + size, kGuardBytes);
  return data;
}

}  // namespace

Pages::Pages(Index size) : data_(map(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1)), size_(size) {}

Pages::Pages(const File& file) : size_(file.size()) { data_ = map(size_, PROT_READ, MAP_SHARED, file.descriptor()); }

Pages::Pages(Pages&& other) noexcept
    : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}

Pages& Pages::operator=(Pages&& other) noexcept {
  std::swap(data_, other.data_);
  std::swap(size_, other.size_);
  return *this;
}

Pages::~Pages() {
  if (data_ == nullptr) return;
  ASAN_UNPOISON_MEMORY_REGION(static_cast<char*>(data_) + size_, kGuardBytes);
  munmap(data_, size_ + kGuardBytes);
  ledger.in_pages -= size_;
}

void Pages::reserve(Index size) {
  if (size <= size_) return;
  *this = Pages();
  *this = Pages(size);
}

void Pages::fault_in(Index offset, Index size) const {
  // Unlike a load, this raises no signal if the disk fails.
  if (offset < size_) madvise(data() + offset, std::min(size, size_ - offset), kPopulateRead);
}

MemoryLimit::MemoryLimit(Index bytes) : bytes_(bytes) {
  ledger.outside_pages = memory_outside_pages();
  ledger.limits.insert(bytes);
}

MemoryLimit::~MemoryLimit() { ledger.limits.extract(bytes_); }

Index held_outside_pages() { return std::max<Index>(resident_memory() - ledger.in_pages, 0); }

Index memory_outside_pages() { return held_outside_pages() + kMarginBytes; }

Index memory_room() { return ledger.limit() - ledger.outside_pages - ledger.in_pages; }

Reclaimable::Reclaimable() { ledger.caches.push_back(this); }

Reclaimable::~Reclaimable() { std::erase(ledger.caches, this); }

}  // namespace gloam
