#include "backends/vulkan/device_pages.h"

namespace gloam::vulkan {

std::byte* DevicePages::allocate(Index bytes) {
  const Region region = stream_.gpu().allocate(bytes);
  buffers_.emplace(region.address(), region);
  return std::bit_cast<std::byte*>(region.address());
}

void DevicePages::release(std::byte* first) {
  stream_.finish();  // Waiting commands may still reach it by its address.
  buffers_.erase(std::bit_cast<VkDeviceAddress>(first));
}

Region DevicePages::region_of(const std::byte* page, Index bytes) const {
  const auto address = std::bit_cast<VkDeviceAddress>(page);
  const auto& [start, buffer] = *std::prev(buffers_.upper_bound(address));
  return buffer.part(static_cast<Index>(address - start), bytes);
}

// Attention puts a barrier before it touches a page, and these wait for it to be done.
void DevicePages::copy(const std::byte* from, std::byte* to, Index bytes) {
  stream_.barrier();
  stream_.copy(region_of(from, bytes), region_of(to, bytes));
}

std::string_view DevicePages::read(const std::byte* page, Index bytes) {
  stream_.barrier();
  return bytes_of(stream_.download(region_of(page, bytes), landing_));
}

void DevicePages::write(std::byte* page, std::string_view bytes) {
  stream_.barrier();
  stream_.upload(bytes.data(), region_of(page, std::ssize(bytes)));
}

}  // namespace gloam::vulkan
