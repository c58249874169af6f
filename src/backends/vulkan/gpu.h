// An open device, and its memory.
#pragma once

#include <atomic>
#include <memory>

#include "backends/vulkan/adapter.h"

struct VmaAllocator_T;
struct VmaAllocation_T;

namespace gloam::vulkan {

class Gpu;

enum class Place : std::uint8_t {
  kDevice,
  kFromHost,  // The host writes it, in order, and never reads it.
  kToHost,
};

struct Allocation {
  Allocation() = default;
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation();

  std::shared_ptr<Gpu> gpu;
  VmaAllocation_T* memory = nullptr;
  VkBuffer buffer = nullptr;
  VkDeviceAddress address = 0;
  std::byte* mapped = nullptr;
  Index counted_bytes = 0;  // Against the budget.
};

// Some bytes of a buffer, which lasts as long as any region of it.
struct Region {
  std::shared_ptr<const Allocation> allocation;
  Index offset = 0;
  Index bytes = 0;

  Region part(Index first, Index count) const { return {allocation, offset + first, count}; }
  VkDeviceAddress address() const { return allocation ? allocation->address + offset : 0; }
  std::byte* on_host() const { return allocation->mapped + offset; }
};

// Regions may be let go on any thread.
class Gpu : public std::enable_shared_from_this<Gpu> {
 public:
  // `budget` bounds what lies in Place::kDevice.
  Gpu(Adapter adapter, Index budget);

  const Adapter& adapter() const { return adapter_; }
  VkDevice device() const { return device_.get(); }
  Index allocations() const { return allocations_; }

  Region allocate(Index bytes, Place place = Place::kDevice);
  // Makes room for `bytes`, and returns just those. Growing discards the content.
  Region reserve(Region& region, Index bytes, Place place = Place::kDevice);

 private:
  friend Allocation;

  Adapter adapter_;
  Index budget_;
  std::unique_ptr<VkDevice_T, void (*)(VkDevice)> device_;
  std::unique_ptr<VmaAllocator_T, void (*)(VmaAllocator_T*)> allocator_;
  std::atomic<Index> used_ = 0;
  Index allocations_ = 0;
};

// Owns one of a device's objects.
template <class Handle, auto Destroy>
class Owned {
 public:
  explicit Owned(const Gpu& gpu) : device_(gpu.device()) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { (vk().*Destroy)(device_, handle, nullptr); }

  Handle handle = nullptr;

 private:
  VkDevice device_;
};

}  // namespace gloam::vulkan
