#include "backends/cuda/buffer.h"

#include "base/error.h"
#include "base/system.h"

namespace gloam::cuda {

void Buffer::reserve(Index size) {
  if (size <= size_) return;
  const auto [device, memory] = data_.get_deleter();
  data_.reset();
  size_ = 0;
  data_.reset(device->allocate(size, memory));
  if (!data_ && memory == Memory::kPinned) fail("out of memory: the system refused {}", format_bytes(size));
  if (!data_) {
    fail(
        "the {} is out of memory: this work needs {} more, and {} is free. Free some, shorten the input, or lower "
        "--precision",
        device->name(), format_bytes(size), format_bytes(device->free_memory()));
  }
  size_ = size;
}

const float* Constants::upload(std::span<const float> values) {
  const auto bytes = static_cast<Index>(values.size_bytes());
  auto* copy = buffers_.emplace_back(device_, bytes).data<float>();
  device_.copy(copy, values.data(), bytes);
  device_.wait();
  return copy;
}

}  // namespace gloam::cuda
