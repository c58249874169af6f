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

  Index size() const { return size_; }

  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

 private:
  void* data_ = nullptr;
  Index size_ = 0;
};

}  // namespace gloam
