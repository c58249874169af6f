// Page-aligned memory, straight from the system, so that freeing it really lowers the process's size.
#pragma once

#include <cstddef>

#include "base/file.h"
#include "base/types.h"

namespace gloam {

class Pages {
 public:
  Pages() = default;
  // Zeroed memory.
  explicit Pages(Index size);
  // A read-only view of a whole file.
  explicit Pages(const File& file);
  Pages(Pages&& other) noexcept;
  Pages& operator=(Pages&& other) noexcept;
  ~Pages();

  // Makes room for `size` bytes. Growing discards the content.
  void reserve(Index size);

  // Advises the system to bring this part of a view in from the disk now. `offset` is a multiple of the page size.
  void fault_in(Index offset, Index size) const;

  Index size() const { return size_; }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
  Index size_ = 0;
};

// Bounds the whole process while it lives; of several, the least holds. All that is large lies in Pages, so it is those
// that are counted, on top of what the process holds now and a margin. Past the bound, making Pages takes memory back
// from caches, or else throws.
class MemoryLimit {
 public:
  explicit MemoryLimit(Index bytes);
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;
  ~MemoryLimit();

 private:
  Index bytes_;
};

// What the process holds apart from its Pages. In a program that embeds gloam, that may be much.
Index held_outside_pages();

// What it needs apart from them, which is a margin more.
Index memory_outside_pages();

// How many more bytes of Pages fit without taking any back.
Index memory_room();

// A cache that gives up memory when Pages are made, on the thread that makes them.
class Reclaimable {
 public:
  Reclaimable();
  Reclaimable(const Reclaimable&) = delete;
  Reclaimable& operator=(const Reclaimable&) = delete;
  virtual ~Reclaimable();

  // Frees some Pages. False if it has none.
  virtual bool reclaim() = 0;
};

}  // namespace gloam
