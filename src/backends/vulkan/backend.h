// The Vulkan back end. On one device, the same runs give the same results.
#pragma once

#include "backends/backend.h"
#include "backends/vulkan/adapter.h"

namespace gloam::vulkan {

// It takes at most `budget` of the device's memory. `host` runs the experts that do not fit there. The pool must
// outlive it. The device is opened only when a graph is compiled.
std::unique_ptr<Backend> make_backend(Adapter adapter, Index budget, std::unique_ptr<Backend> host, ThreadPool& pool);

}  // namespace gloam::vulkan
