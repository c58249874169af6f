#include "backends/vulkan/loader.h"

#include <dlfcn.h>

#include "base/out_of_memory.h"

namespace gloam::vulkan {
namespace {

Loader open_loader() {
  void* library = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) fail("Vulkan is not installed; install your GPU's driver, and libvulkan1 ({})", dlerror());
  Loader loader;
  const auto find = reinterpret_cast<PFN_vkGetInstanceProcAddr>(dlsym(library, "vkGetInstanceProcAddr"));
  loader.vkGetInstanceProcAddr = find;
  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pApplicationName = "gloam", .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo info{.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application};
  const VkResult result =
      reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&info, nullptr, &loader.instance);
  if (result == VK_ERROR_INCOMPATIBLE_DRIVER) fail("no Vulkan driver is installed; install the one for your GPU");
  check(result, "starting");
#define GLOAM_FIND(name) loader.name = reinterpret_cast<PFN_##name>(find(loader.instance, #name));
  GLOAM_VULKAN_FUNCTIONS(GLOAM_FIND)
#undef GLOAM_FIND
  return loader;
}

}  // namespace

const Loader& vk() {
  static const Loader kLoader = open_loader();
  return kLoader;
}

void check(VkResult result, std::string_view doing) {
  if (result >= VK_SUCCESS) return;
  if (result == VK_ERROR_DEVICE_LOST)
    fail("the GPU was lost while {}: its driver has reset it, or it was unplugged. Start gloam again", doing);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY)
    fail<OutOfMemory>("the GPU ran out of memory while {}; shorten the input, or choose a lower --precision", doing);
  if (result == VK_ERROR_OUT_OF_HOST_MEMORY) fail("the GPU's driver ran out of the host's memory while {}", doing);
  fail("Vulkan failed with error {} while {}", static_cast<int>(result), doing);
}

}  // namespace gloam::vulkan
