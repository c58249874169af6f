// The memory of a KV cache on the device. A page is known by its address there, which the host cannot read.
#pragma once

#include "backends/paged_cache.h"
#include "backends/vulkan/stream.h"

namespace gloam::vulkan {

class DevicePages : public PageMemory {
 public:
  explicit DevicePages(Stream& stream) : stream_(stream) {}

  std::byte* allocate(Index bytes) override;
  void release(std::byte* first) override;
  void copy(const std::byte* from, std::byte* to, Index bytes) override;
  std::string_view read(const std::byte* page, Index bytes) override;
  void write(std::byte* page, std::string_view bytes) override;

 private:
  Region region_of(const std::byte* page, Index bytes) const;

  Stream& stream_;
  std::map<VkDeviceAddress, Region> buffers_;
  Region landing_;
};

}  // namespace gloam::vulkan
