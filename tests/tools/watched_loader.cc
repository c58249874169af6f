// Stands in front of the Vulkan loader that REAL_LOADER names. It appends what the validation layer says to the file
// VALIDATION_LOG, and reports the device as lost once the file that LOSES_THE_GPU names exists.
#include <dlfcn.h>
#include <unistd.h>
#include <vulkan/vulkan_core.h>

#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <string_view>

namespace {

template <class Function>
Function real(VkInstance instance, const char* name) {
  static void* const kLoader = dlopen(std::getenv("REAL_LOADER"), RTLD_NOW | RTLD_DEEPBIND);
  const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(kLoader, "vkGetInstanceProcAddr"));
  return reinterpret_cast<Function>(find(instance, name));
}

VkBool32 record(VkDebugUtilsMessageSeverityFlagBitsEXT severity, VkDebugUtilsMessageTypeFlagsEXT /*types*/,
                const VkDebugUtilsMessengerCallbackDataEXT* data, void* /*user*/) {
  std::ofstream(std::getenv("VALIDATION_LOG"), std::ios::app)
      << (severity == VK_DEBUG_UTILS_MESSAGE_SEVERITY_INFO_BIT_EXT ? "" : "FAULT: ") << data->pMessage << '\n';
  return VK_FALSE;
}

VkResult create_instance(const VkInstanceCreateInfo* given, const VkAllocationCallbacks* allocator, VkInstance* made) {
  const VkDebugUtilsMessengerCreateInfoEXT messenger{
      .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_MESSENGER_CREATE_INFO_EXT,
      .messageSeverity = VK_DEBUG_UTILS_MESSAGE_SEVERITY_INFO_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT |
                         VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
      .messageType = VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
      .pfnUserCallback = record};
  const char* layer = "VK_LAYER_KHRONOS_validation";
  const char* extension = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
  const VkInstanceCreateInfo info{given->sType, &messenger, given->flags, given->pApplicationInfo, 1,
                                  &layer,       1,          &extension};
  const VkResult result = real<PFN_vkCreateInstance>(nullptr, "vkCreateInstance")(&info, allocator, made);
  if (result != VK_SUCCESS) return result;
  VkDebugUtilsMessengerEXT lasting = nullptr;
  return real<PFN_vkCreateDebugUtilsMessengerEXT>(*made, "vkCreateDebugUtilsMessengerEXT")(*made, &messenger, nullptr,
                                                                                           &lasting);
}

PFN_vkQueueSubmit real_submit = nullptr;

VkResult submit(VkQueue queue, std::uint32_t count, const VkSubmitInfo* batches, VkFence fence) {
  const char* sign = std::getenv("LOSES_THE_GPU");
  return sign != nullptr && access(sign, F_OK) == 0 ? VK_ERROR_DEVICE_LOST : real_submit(queue, count, batches, fence);
}

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char* name) {
  if (name == std::string_view("vkCreateInstance")) return reinterpret_cast<PFN_vkVoidFunction>(create_instance);
  if (name != std::string_view("vkQueueSubmit")) return real<PFN_vkVoidFunction>(instance, name);
  real_submit = real<PFN_vkQueueSubmit>(instance, name);
  return reinterpret_cast<PFN_vkVoidFunction>(submit);
}
