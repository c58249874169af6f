#include "base/memory.h"

#include <sys/mman.h>

#include <utility>

#include "base/error.h"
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

void* map(Index size, int protection, int flags, int descriptor) {
  void* data = mmap(nullptr, size + kGuardBytes, protection, flags, descriptor, 0);
  if (data == MAP_FAILED) fail("out of memory: the system refused {}; try a lower --precision", format_bytes(size));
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
}

void Pages::reserve(Index size) {
  if (size > size_) *this = Pages(size);
}

}  // namespace gloam
