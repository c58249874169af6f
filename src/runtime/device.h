// The one place that knows the back ends by name. The models on a device share its threads and its lock.
#pragma once

#include "backends/backend.h"
#include "backends/network.h"
#include "base/fair_lock.h"
#include "runtime/options.h"

namespace gloam {

// Throws for a device that is not there, which can be known before any model is downloaded.
void expect_device(const RuntimeOptions& options);

struct ListedDevice {
  std::string name;
  std::string description;
};

// If Vulkan is missing, a note says why.
std::vector<ListedDevice> list_devices(Watcher& watcher);

// Where several threads use models, each holds this while it loads, runs or frees one on that device. Models on
// different devices run at the same time. "cpu" and "onnx:cpu" are one device, and Vulkan's share its lock, since
// they leave experts to it.
FairLock& device_lock(std::string_view device);

// The instructions that the host's kernels use, such as "AVX2".
std::string instruction_set();

// One model's share of a device.
class Device {
 public:
  // A package runs in ONNX Runtime even on the device "cpu".
  Device(const RuntimeOptions& options, bool for_package);

  Backend& backend() const { return *backend_; }
  // For work on the host. Models that ask for as many threads have the same pool.
  ThreadPool& pool() const { return *pool_; }

  // A small network that is published only as a file. It runs on the host.
  std::unique_ptr<Network> open_network(const fs::path& path,
                                        Convolutions convolutions = Convolutions::kAsWritten) const;

 private:
  std::shared_ptr<ThreadPool> pool_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace gloam
