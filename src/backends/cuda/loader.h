// Finds the optional module, so that gloam starts without CUDA and pays for it only when it is asked for.
#pragma once

#include "backends/cuda/module/device.h"

namespace gloam::cuda {

// Both throw, with the cause, unless there is a GPU that gloam can use. That is the first that CUDA shows.
void expect_gpu();
std::unique_ptr<Device> open_gpu();

}  // namespace gloam::cuda
