// Vulkan's functions. The loader is opened when it is first needed, so gloam starts without it.
#pragma once

#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <string_view>
#include <vector>

// clang-format off
#define GLOAM_VULKAN_FUNCTIONS(F)                                                                                      \
  F(vkEnumeratePhysicalDevices) F(vkEnumerateDeviceExtensionProperties) F(vkGetPhysicalDeviceProperties2)              \
  F(vkGetPhysicalDeviceFeatures2) F(vkGetPhysicalDeviceMemoryProperties2) F(vkGetPhysicalDeviceQueueFamilyProperties)  \
  F(vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR) F(vkCreateDevice) F(vkDestroyDevice) F(vkGetDeviceProcAddr)     \
  F(vkGetDeviceQueue) F(vkGetBufferDeviceAddress) F(vkCreateDescriptorSetLayout) F(vkDestroyDescriptorSetLayout)       \
  F(vkCreatePipelineLayout) F(vkDestroyPipelineLayout) F(vkCreatePipelineCache) F(vkGetPipelineCacheData)              \
  F(vkDestroyPipelineCache) F(vkCreateShaderModule) F(vkDestroyShaderModule) F(vkCreateComputePipelines)               \
  F(vkDestroyPipeline) F(vkCreateCommandPool) F(vkDestroyCommandPool) F(vkResetCommandPool)                            \
  F(vkAllocateCommandBuffers) F(vkBeginCommandBuffer) F(vkEndCommandBuffer) F(vkCmdBindPipeline)                       \
  F(vkCmdPushDescriptorSetKHR) F(vkCmdPushConstants) F(vkCmdDispatch) F(vkCmdCopyBuffer) F(vkCmdPipelineBarrier)       \
  F(vkQueueSubmit) F(vkQueueWaitIdle)
// clang-format on

namespace gloam::vulkan {

struct Loader {
  VkInstance instance = nullptr;
  PFN_vkGetInstanceProcAddr vkGetInstanceProcAddr = nullptr;
#define GLOAM_DECLARE(name) PFN_##name name = nullptr;
  GLOAM_VULKAN_FUNCTIONS(GLOAM_DECLARE)
#undef GLOAM_DECLARE
};

// It lasts as long as the process. Throws if the loader, or every driver, is missing.
const Loader& vk();

// Throws unless it is a success. `doing` completes "while ...".
void check(VkResult result, std::string_view doing);

// Vulkan gives a list in two calls of list(count, items).
template <class Item, class List>
std::vector<Item> listed(const List& list, const Item& blank = {}) {
  std::uint32_t count = 0;
  list(&count, nullptr);
  std::vector<Item> items(count, blank);
  list(&count, items.data());
  items.resize(count);
  return items;
}

}  // namespace gloam::vulkan
