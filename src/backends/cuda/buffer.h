// Memory that a device has given.
#pragma once

#include <span>
#include <vector>

#include "backends/cuda/module/device.h"

namespace gloam::cuda {

// Whatever starts at a multiple of this suits every load, and cuBLAS's fastest kernels.
inline constexpr Index kAlignment = 256;

class Buffer {
 public:
  explicit Buffer(Device& device, Index size = 0, Memory memory = Memory::kDevice) : data_(nullptr, {&device, memory}) {
    reserve(size);
  }

  // Makes room for `size` bytes. Growing frees the content, even if it then fails.
  void reserve(Index size);

  Index size() const { return size_; }

  template <class T = std::byte>
  T* data() const {
    return reinterpret_cast<T*>(data_.get());
  }

 private:
  struct Release {
    Device* device;
    Memory memory;

    void operator()(std::byte* data) const { device->release(data, memory); }
  };

  std::unique_ptr<std::byte, Release> data_;
  Index size_ = 0;
};

// The gains, biases and tables of a program.
class Constants {
 public:
  explicit Constants(Device& device) : device_(device) {}

  // Null if there are none.
  const float* upload(std::span<const float> values);

 private:
  Device& device_;
  std::vector<Buffer> buffers_;
};

}  // namespace gloam::cuda
