#include "backends/vulkan/gpu.h"

#define VMA_IMPLEMENTATION
#define VMA_STATIC_VULKAN_FUNCTIONS 0
#define VMA_DYNAMIC_VULKAN_FUNCTIONS 1
#include <vk_mem_alloc.h>

#include "base/error.h"
#include "base/system.h"

namespace gloam::vulkan {
namespace {

constexpr Index kAlignment = 16;  // Shaders read that many bytes at once.

VkDevice open_device(const Adapter& adapter) {
  const VkBool32 has_matrices = adapter.fragment.has_value();
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, .cooperativeMatrix = VK_TRUE};
  VkPhysicalDeviceVulkan13Features newer{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES,
                                         .pNext = has_matrices ? &matrices : nullptr,
                                         .subgroupSizeControl = VK_TRUE,
                                         .computeFullSubgroups = VK_TRUE,
                                         .shaderIntegerDotProduct = VK_TRUE,
                                         .maintenance4 = VK_TRUE};
  const VkPhysicalDeviceVulkan12Features older{.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
                                               .pNext = &newer,
                                               .shaderFloat16 = has_matrices,
                                               .bufferDeviceAddress = VK_TRUE,
                                               .vulkanMemoryModel = has_matrices,
                                               .vulkanMemoryModelDeviceScope = has_matrices};
  std::vector<const char*> extensions = {VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME};
  if (has_matrices) extensions.push_back(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
  const float priority = 1;
  const VkDeviceQueueCreateInfo queue{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                      .queueFamilyIndex = adapter.queue_family,
                                      .queueCount = 1,
                                      .pQueuePriorities = &priority};
  const VkDeviceCreateInfo info{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                .pNext = &older,
                                .queueCreateInfoCount = 1,
                                .pQueueCreateInfos = &queue,
                                .enabledExtensionCount = static_cast<std::uint32_t>(extensions.size()),
                                .ppEnabledExtensionNames = extensions.data()};
  VkDevice device = nullptr;
  check(vk().vkCreateDevice(adapter.handle, &info, nullptr, &device), "opening " + adapter.name());
  return device;
}

VmaAllocator open_allocator(const Adapter& adapter, VkDevice device) {
  const VmaVulkanFunctions functions{vk().vkGetInstanceProcAddr, vk().vkGetDeviceProcAddr};
  const VmaAllocatorCreateInfo info{.flags = VMA_ALLOCATOR_CREATE_BUFFER_DEVICE_ADDRESS_BIT,
                                    .physicalDevice = adapter.handle,
                                    .device = device,
                                    .pVulkanFunctions = &functions,
                                    .instance = vk().instance,
                                    .vulkanApiVersion = VK_API_VERSION_1_3};
  VmaAllocator allocator = nullptr;
  check(vmaCreateAllocator(&info, &allocator), "opening " + adapter.name());
  return allocator;
}

VmaAllocationCreateInfo wishes_for(Place place) {
  if (place == Place::kDevice)
    return {.usage = VMA_MEMORY_USAGE_AUTO, .requiredFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT};
  const VmaAllocationCreateFlags access = place == Place::kFromHost
                                              ? VMA_ALLOCATION_CREATE_HOST_ACCESS_SEQUENTIAL_WRITE_BIT
                                              : VMA_ALLOCATION_CREATE_HOST_ACCESS_RANDOM_BIT;
  return {.flags = access | VMA_ALLOCATION_CREATE_MAPPED_BIT,
          .usage = place == Place::kFromHost ? VMA_MEMORY_USAGE_AUTO : VMA_MEMORY_USAGE_AUTO_PREFER_HOST,
          .requiredFlags = VK_MEMORY_PROPERTY_HOST_COHERENT_BIT};
}

}  // namespace

Allocation::~Allocation() {
  if (!gpu) return;
  vmaDestroyBuffer(gpu->allocator_.get(), buffer, memory);
  gpu->used_ -= counted_bytes;
}

Gpu::Gpu(Adapter adapter, Index budget)
    : adapter_(std::move(adapter)),
      budget_(budget),
      device_(open_device(adapter_), [](VkDevice device) { vk().vkDestroyDevice(device, nullptr); }),
      allocator_(open_allocator(adapter_, device()), vmaDestroyAllocator) {}

Region Gpu::allocate(Index bytes, Place place) {
  const Index size = round_up(std::max<Index>(bytes, 1), kAlignment);
  const Index counted = place == Place::kDevice ? size : 0;
  if (size > adapter_.largest_buffer) {
    fail("{} allows {} in one buffer, and {} is needed; choose a lower --precision", adapter_.name(),
         format_bytes(adapter_.largest_buffer), format_bytes(size));
  }
  const VkBufferCreateInfo info{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                .size = static_cast<VkDeviceSize>(size),
                                .usage = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_SRC_BIT |
                                         VK_BUFFER_USAGE_TRANSFER_DST_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
  const VmaAllocationCreateInfo wishes = wishes_for(place);
  auto made = std::make_shared<Allocation>();
  VmaAllocationInfo given{};
  check(used_ + counted > budget_ ? VK_ERROR_OUT_OF_DEVICE_MEMORY
                                  : vmaCreateBufferWithAlignment(allocator_.get(), &info, &wishes, kAlignment,
                                                                 &made->buffer, &made->memory, &given),
        fmt::format("taking {} on top of {}", format_bytes(size), format_bytes(used_)));
  made->gpu = shared_from_this();
  const VkBufferDeviceAddressInfo asked{.sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, .buffer = made->buffer};
  made->address = vk().vkGetBufferDeviceAddress(device(), &asked);
  made->mapped = static_cast<std::byte*>(given.pMappedData);
  used_ += made->counted_bytes = counted;
  ++allocations_;
  return {std::move(made), 0, bytes};
}

Region Gpu::reserve(Region& region, Index bytes, Place place) {
  if (!region.allocation || bytes > region.bytes) {
    region = {};
    region = allocate(bytes, place);
  }
  return region.part(0, bytes);
}

}  // namespace gloam::vulkan
