#include "backends/vulkan/adapter.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace gloam::vulkan {
namespace {

std::set<std::string> extensions_of(VkPhysicalDevice device) {
  std::set<std::string> names;
  const auto list = [&](auto count, auto items) {
    vk().vkEnumerateDeviceExtensionProperties(device, nullptr, count, items);
  };
  for (const VkExtensionProperties& extension : listed<VkExtensionProperties>(list))
    names.insert(extension.extensionName);
  return names;
}

std::optional<Fragment> fragment_of(const Adapter& adapter) {
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};
  VkPhysicalDeviceVulkan12Features core{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, &matrices};
  VkPhysicalDeviceFeatures2 features{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2, &core};
  vk().vkGetPhysicalDeviceFeatures2(adapter.handle, &features);
  if (!matrices.cooperativeMatrix || !core.shaderFloat16) return std::nullopt;
  const auto list = [&](auto count, auto items) {
    vk().vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR(adapter.handle, count, items);
  };
  const auto fits = [](std::uint32_t size) { return size == 8 || size == 16; };
  const VkCooperativeMatrixPropertiesKHR blank{.sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR,
                                               .scope = VK_SCOPE_SUBGROUP_KHR};
  std::optional<Fragment> best;
  for (const auto& shape : listed(list, blank)) {
    const bool suits = shape.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && shape.BType == VK_COMPONENT_TYPE_FLOAT16_KHR &&
                       shape.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && shape.ResultType == shape.CType &&
                       shape.scope == VK_SCOPE_SUBGROUP_KHR && fits(shape.MSize) && fits(shape.NSize) &&
                       fits(shape.KSize);
    if (suits && (!best || shape.MSize * shape.NSize * shape.KSize > best->m * best->n * best->k))
      best = {shape.MSize, shape.NSize, shape.KSize};
  }
  return best;
}

// Of the largest heap that is the device's own.
Index free_memory_of(const Adapter& adapter) {
  VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2,
                                           adapter.reports_budget ? &budget : nullptr};
  vk().vkGetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  Index most = 0;
  for (std::uint32_t index = 0; index < memory.memoryProperties.memoryHeapCount; ++index) {
    const VkMemoryHeap& heap = memory.memoryProperties.memoryHeaps[index];
    const auto free = static_cast<Index>(adapter.reports_budget ? budget.heapBudget[index] - budget.heapUsage[index]
                                                                : heap.size / 10 * 8);
    if ((heap.flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) != 0) most = std::max(most, free);
  }
  return most;
}

// Returns why it is unusable, if it is. Vulkan 1.3 guarantees the features that are not asked about here.
std::string examine(Adapter& adapter) {
  VkPhysicalDeviceProperties2 properties{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  vk().vkGetPhysicalDeviceProperties2(adapter.handle, &properties);
  adapter.properties = properties.properties;
  if (adapter.properties.apiVersion < VK_API_VERSION_1_3) return "its driver is older than Vulkan 1.3";
  VkPhysicalDeviceVulkan13Properties newer{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceVulkan11Properties older{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES, &newer};
  properties.pNext = &older;
  vk().vkGetPhysicalDeviceProperties2(adapter.handle, &properties);

  const std::set<std::string> extensions = extensions_of(adapter.handle);
  if (!extensions.contains(VK_KHR_PUSH_DESCRIPTOR_EXTENSION_NAME)) return "its driver has no push descriptors";
  if ((older.subgroupSupportedOperations & VK_SUBGROUP_FEATURE_ARITHMETIC_BIT) == 0 || newer.minSubgroupSize < 4)
    return "its driver has no arithmetic on subgroups of 4 or more";
  const auto families = listed<VkQueueFamilyProperties>(
      [&](auto count, auto items) { vk().vkGetPhysicalDeviceQueueFamilyProperties(adapter.handle, count, items); });
  const auto computes = [](const auto& family) { return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0; };
  adapter.queue_family = std::ranges::find_if(families, computes) - families.begin();
  if (adapter.queue_family == families.size()) return "it has no queue for computing";

  adapter.reports_budget = extensions.contains(VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
  adapter.free_memory = free_memory_of(adapter);
  adapter.largest_buffer = static_cast<Index>(
      std::min<VkDeviceSize>({older.maxMemoryAllocationSize, newer.maxBufferSize, VkDeviceSize{1} << 40}));
  adapter.subgroup_size = older.subgroupSize;
  adapter.fixes_subgroup_size = (newer.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) != 0 &&
                                older.subgroupSize * newer.maxComputeWorkgroupSubgroups >= kThreads;
  adapter.has_fast_integer_dots = newer.integerDotProduct4x8BitPackedSignedAccelerated;
  // Each subgroup needs a fragment of the tile, and shared memory to put it in.
  const bool has_room = older.subgroupSize >= 8 && adapter.properties.limits.maxComputeSharedMemorySize >= 32768;
  if (has_room && extensions.contains(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME) &&
      (adapter.fixes_subgroup_size || newer.minSubgroupSize == newer.maxSubgroupSize))
    adapter.fragment = fragment_of(adapter);
  return "";
}

}  // namespace

std::vector<Adapter> list_adapters() {
  std::vector<Adapter> adapters;
  const auto list = [](auto count, auto items) { vk().vkEnumeratePhysicalDevices(vk().instance, count, items); };
  for (VkPhysicalDevice handle : listed<VkPhysicalDevice>(list)) {
    Adapter adapter{handle, std::ssize(adapters)};
    adapter.unusable = examine(adapter);
    adapters.push_back(adapter);
  }
  return adapters;
}

Adapter choose_adapter(std::optional<Index> number) {
  std::vector<Adapter> adapters = list_adapters();
  if (number) {
    if (*number >= std::ssize(adapters)) fail("there is no vulkan:{}; `gloam devices` lists those there are", *number);
    const Adapter& adapter = adapters[*number];
    if (!adapter.unusable.empty())
      fail("gloam cannot use vulkan:{}, {}: {}", *number, adapter.name(), adapter.unusable);
    return adapter;
  }
  std::erase_if(adapters, [](const Adapter& each) { return !each.unusable.empty() || each.is_software(); });
  if (adapters.empty()) fail("Vulkan has no GPU that gloam can use; `gloam devices` lists what it has");
  return std::ranges::max(adapters, {}, [](const Adapter& each) {
    return std::pair(each.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, each.free_memory);
  });
}

}  // namespace gloam::vulkan
