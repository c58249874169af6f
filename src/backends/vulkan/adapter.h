// The physical devices that the loader lists, and what each can do.
#pragma once

#include <optional>
#include <string>

#include "backends/vulkan/loader.h"
#include "base/types.h"

namespace gloam::vulkan {

// Of a workgroup, in every shader.
inline constexpr Index kThreads = 128;

// A shape of cooperative matrix: [m, k] times [k, n] in F16, added in F32.
struct Fragment {
  Index m;
  Index n;
  Index k;
};

struct Adapter {
  VkPhysicalDevice handle = nullptr;
  Index number = 0;
  VkPhysicalDeviceProperties properties{};
  std::string unusable;  // Why gloam cannot run on it. If this is set, nothing below is.

  std::uint32_t queue_family = 0;
  Index free_memory = 0;  // Of its own, when it was listed.
  Index largest_buffer = 0;
  bool reports_budget = false;
  Index subgroup_size = 0;  // The usual one. It holds only where it is asked for.
  bool fixes_subgroup_size = false;
  bool has_fast_integer_dots = false;
  std::optional<Fragment> fragment;

  std::string name() const { return properties.deviceName; }
  bool shares_memory() const {
    return is_software() || properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  }
  bool is_software() const { return properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU; }
};

std::vector<Adapter> list_adapters();

// With no number, the discrete GPU that has the most memory, or else an integrated one. Throws if it is unusable.
Adapter choose_adapter(std::optional<Index> number);

}  // namespace gloam::vulkan
