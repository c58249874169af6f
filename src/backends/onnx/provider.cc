#include "backends/onnx/provider.h"

#include <dlfcn.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <future>
#include <set>

#include "base/ascii.h"
#include "base/error.h"
#include "base/system.h"

namespace gloam::ort {
namespace {

constexpr std::chrono::milliseconds kPollTime{50};

Ort::Env* start_library() {
  const std::string name = environment("GLOAM_ONNXRUNTIME").value_or("libonnxruntime.so");
  void* library = dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library != nullptr ? dlsym(library, "OrtGetApiBase") : nullptr;
  if (entry == nullptr) fail("cannot load ONNX Runtime: {}. GLOAM_ONNXRUNTIME names its library", dlerror());
  const OrtApiBase& base = *reinterpret_cast<decltype(&OrtGetApiBase)>(entry)();
  const OrtApi* api = base.GetApi(ORT_API_VERSION);
  if (api == nullptr)
    fail("{} is ONNX Runtime {}, but gloam needs 1.{} or later", name, base.GetVersionString(), ORT_API_VERSION);
  Ort::InitApi(api);
  return new Ort::Env(ORT_LOGGING_LEVEL_FATAL, "gloam");  // Failures arrive as exceptions.
}

// It is never destroyed, since the library's own statics may go first.
Ort::Env& library_environment() {
  static Ort::Env* const env = start_library();
  return *env;
}

// "CUDAExecutionProvider" and "CUDA" are both "cuda".
std::string short_name(std::string_view provider) {
  return ascii_lower(provider.substr(0, provider.find("ExecutionProvider")));
}

}  // namespace

Provider::Provider(std::string_view provider, int threads, bool one_stage_at_a_time)
    : threads_(threads), one_stage_at_a_time_(one_stage_at_a_time) {
  library_environment();
  std::vector<std::string> devices;
  for (const std::string& available : Ort::GetAvailableProviders()) {
    if (short_name(available) == short_name(provider)) provider_ = available;
    devices.push_back("onnx:" + short_name(available));
  }
  if (!provider_.empty()) return;
  fail("this ONNX Runtime has no provider {:?}; it has: {}. GLOAM_ONNXRUNTIME can name a build that does", provider,
       fmt::join(devices, ", "));
}

Ort::Session& Provider::session(const fs::path& path, int stage, Watcher& watcher) {
  if (std::exchange(stage_, stage) != stage && one_stage_at_a_time_) sessions_.clear();
  if (!sessions_.contains(path)) sessions_.emplace(path, load(path, watcher));
  return sessions_.at(path);
}

Ort::Session Provider::load(const fs::path& path, Watcher& watcher, std::string_view rewritten) const {
  Ort::SessionOptions options;
  options.SetIntraOpNumThreads(threads_);
  // Each session has threads of its own, which would go on spinning while the next one works.
  options.AddConfigEntry("session.force_spinning_stop", "1");
  options.AddConfigEntry("session.record_ep_graph_assignment_info", "1");
  options.DisableMemPattern();  // It keeps a plan for each length that a cache has had.
  const bool tensor_rt = provider_ == "TensorrtExecutionProvider";
  if (tensor_rt) options.AppendExecutionProvider_TensorRT_V2(*Ort::TensorRTProviderOptions());
  if (tensor_rt || provider_ == "CUDAExecutionProvider") {
    options.AppendExecutionProvider_CUDA_V2(*Ort::CUDAProviderOptions());  // It takes what TensorRT leaves.
  } else if (!is_cpu()) {
    options.AppendExecutionProvider(provider_);
  }
  Ort::Session session = rewritten.empty()
                             ? Ort::Session(library_environment(), path.c_str(), options)
                             : Ort::Session(library_environment(), rewritten.data(), rewritten.size(), options);
  if (is_cpu()) return session;

  // Small operators on shapes belong on the CPU. Others that are left there must not go unnoticed.
  bool has_any = false;
  std::set<std::string> left;
  for (const auto& part : session.GetEpGraphAssignmentInfo()) {
    has_any |= part.GetEpName() != kCpuProvider;
    for (const auto& node : part.GetNodes()) {
      const std::string type = node.GetOperatorType();
      if (part.GetEpName() == kCpuProvider &&
          (type.starts_with("MatMul") || type.ends_with("Attention") || type == "Conv"))
        left.insert(type);
    }
  }
  if (!has_any) fail("onnx:{} can run no part of {}; choose another --device", short_name(provider_), path.string());
  if (!left.empty())
    watcher.warn(fmt::format("onnx:{} leaves {} of {} to the CPU", short_name(provider_), fmt::join(left, " and "),
                             path.string()));
  return session;
}

Ort::Value host_tensor(onnx::Type type, const std::vector<Index>& shape) {
  return Ort::Value::CreateTensor(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size(),
                                  static_cast<ONNXTensorElementDataType>(type));
}

Ort::MemoryInfo host_memory() { return Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault); }

void run_watched(Ort::Session& session, const Ort::IoBinding& binding, Watcher& watcher) {
  Ort::RunOptions options;
  std::future<void> running = std::async(std::launch::async, [&] { session.Run(options, binding); });
  try {
    while (running.wait_for(kPollTime) == std::future_status::timeout) watcher.poll();
  } catch (...) {
    options.SetTerminate();
    throw;
  }
  running.get();
}

}  // namespace gloam::ort
