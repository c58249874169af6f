#include "runtime/device.h"

#include <pthread.h>

#include <charconv>
#include <map>
#include <mutex>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/instructions.h"
#include "backends/cpu/kernels/matmul.h"
#include "backends/onnx/backend.h"
#include "backends/vulkan/backend.h"
#include "base/ascii.h"
#include "base/error.h"
#include "base/system.h"

namespace gloam {
namespace {

constexpr std::string_view kOnnxPrefix = "onnx:";
constexpr std::string_view kVulkanPrefix = "vulkan:";

// What the models on one piece of hardware share.
struct Hardware {
  FairLock lock;
  std::map<int, std::weak_ptr<ThreadPool>> pools;  // By their size. A pool's threads end with its last model.
};

struct AllHardware {
  std::mutex mutex;
  std::map<std::string, Hardware> by_name;
};

// It is never destroyed, since a host program's threads may outlive this library's statics.
AllHardware* all_hardware = new AllHardware;

// The threads that held a lock, or served a pool, do not exist in the child of a fork.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { std::construct_at(all_hardware); });

std::string_view provider_of(std::string_view device) {
  return device.starts_with(kOnnxPrefix) ? device.substr(kOnnxPrefix.size()) : "cpu";
}

// Nothing for a device of another kind.
std::optional<vulkan::Adapter> adapter_of(std::string_view device) {
  if (device == "vulkan") return vulkan::choose_adapter(std::nullopt);
  if (!device.starts_with(kVulkanPrefix)) return std::nullopt;
  device.remove_prefix(kVulkanPrefix.size());
  unsigned number = 0;
  const auto [end, error] = std::from_chars(device.data(), device.data() + device.size(), number);
  if (error != std::errc() || end != device.data() + device.size()) return std::nullopt;
  return vulkan::choose_adapter(number);
}

// A tenth is left for the driver, for staging, and for rounding.
Index gpu_budget(const vulkan::Adapter& adapter, const RuntimeOptions& options) {
  const Index budget = options.gpu_memory.value_or(adapter.free_memory / 10 * 9);
  return adapter.shares_memory() ? std::min(budget, options.memory.value_or(budget)) : budget;
}

std::string describe(const vulkan::Adapter& adapter) {
  if (!adapter.unusable.empty()) return fmt::format("{}; unusable, because {}", adapter.name(), adapter.unusable);
  return fmt::format("{}; {}{} free, subgroups of {}{}{}", adapter.name(), adapter.is_software() ? "software, " : "",
                     format_bytes(adapter.free_memory), adapter.subgroup_size,
                     adapter.fragment ? ", cooperative matrices" : "",
                     adapter.has_fast_integer_dots ? ", integer dot products" : "");
}

// The caller holds the mutex.
Hardware& hardware_of(std::string_view device) {
  const std::string provider = ascii_lower(provider_of(device));
  return all_hardware->by_name[provider.substr(0, provider.find("executionprovider"))];
}

std::shared_ptr<ThreadPool> shared_pool(const RuntimeOptions& options) {
  const int threads = thread_count(options.threads);
  const std::scoped_lock guard(all_hardware->mutex);
  std::weak_ptr<ThreadPool>& known = hardware_of(options.device).pools[threads];
  std::shared_ptr<ThreadPool> pool = known.lock();
  if (!pool) known = pool = std::make_shared<ThreadPool>(threads);
  return pool;
}

}  // namespace

void expect_device(const RuntimeOptions& options) {
  static std::once_flag once;
  std::call_once(once, cpu::limit_instruction_sets);
  const bool is_vulkan = adapter_of(options.device).has_value();
  if (options.gpu_memory && !is_vulkan) fail<UsageError>("--gpu-memory is for --device vulkan");
  if (options.device.starts_with(kOnnxPrefix)) {
    ThreadPool no_threads(1);
    ort::make_backend(provider_of(options.device), false, no_threads);
    return;
  }
  if (options.device != "cpu" && !is_vulkan) {
    fail<UsageError>("there is no device {:?}; give cpu, vulkan, vulkan:N, or onnx:PROVIDER, such as onnx:cuda",
                     options.device);
  }
  if (options.precision == Precision::kF16 || options.flow_precision == Precision::kF16)
    fail<UsageError>("f16 is for exports and onnx devices; the {} device has bf16", options.device);
}

std::vector<ListedDevice> list_devices(Watcher& watcher) {
  expect_device({});
  std::vector<ListedDevice> devices = {{"cpu", fmt::format("{} cores, {}; {} free", thread_count(0), instruction_set(),
                                                           format_bytes(available_memory()))}};
  try {
    for (const vulkan::Adapter& adapter : vulkan::list_adapters())
      devices.push_back({fmt::format("{}{}", kVulkanPrefix, adapter.number), describe(adapter)});
  } catch (const Error& error) {
    watcher.note(error.what());
  }
  return devices;
}

FairLock& device_lock(std::string_view device) {
  const std::scoped_lock guard(all_hardware->mutex);
  return hardware_of(device).lock;
}

std::string instruction_set() { return cpu::instruction_set(); }

Device::Device(const RuntimeOptions& options, bool for_package) : pool_(shared_pool(options)) {
  const std::optional<vulkan::Adapter> adapter = adapter_of(options.device);
  if (adapter && for_package)
    fail<UsageError>("a package runs in ONNX Runtime, not on Vulkan; give the checkpoint, or --device onnx:PROVIDER");
  if (adapter || (options.device == "cpu" && !for_package)) {
    if (options.one_stage_at_a_time) fail<UsageError>("--one-stage-at-a-time is for packages and onnx devices");
    backend_ = cpu::make_backend(*pool_);
    if (adapter) backend_ = vulkan::make_backend(*adapter, gpu_budget(*adapter, options), std::move(backend_), *pool_);
  } else {
    if (options.memory) fail<UsageError>("--memory cannot bound ONNX Runtime");
    backend_ = ort::make_backend(provider_of(options.device), options.one_stage_at_a_time, *pool_);
  }
}

std::unique_ptr<Network> Device::open_network(const fs::path& path, Convolutions convolutions) const {
  return ort::open_network(path, "cpu", pool_->size(), convolutions);
}

}  // namespace gloam
