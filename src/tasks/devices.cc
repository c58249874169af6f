#include "tasks/devices.h"

#include <nlohmann/json.hpp>

#include "backends/cpu/backend.h"
#include "backends/onnx/backend.h"
#include "base/atomic_folder.h"
#include "base/error.h"
#include "base/system.h"
#include "tasks/export/export.h"
#include "tasks/package/package.h"

namespace gloam {
namespace {

constexpr std::string_view kOnnxDevice = "onnx:";

void expect_enough_memory(const OpenModel& model, Precision precision) {
  const Index available = available_memory();
  const Index needed = model.memory_needed(precision, 1);
  if (needed <= available) return;
  std::string remedy = "Free some memory, or choose a smaller model";
  for (const Precision lower : {Precision::kInt4, Precision::kInt8, Precision::kBf16}) {
    if (const Index less = model.memory_needed(lower, 1); less <= available) {
      remedy = fmt::format("With --precision {} it needs {}", name_of(lower), format_bytes(less));
    }
  }
  fail("{} needs {} of memory at {}, but only {} is available. {}", model.folder().string(), format_bytes(needed),
       name_of(precision), format_bytes(available), remedy);
}

Programs compile_for_cpu(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher) {
  const Precision precision = options.precision.value_or(kDefaultPrecision);
  if (precision == Precision::kF16) fail<UsageError>("f16 is for exports and onnx devices; the cpu device has bf16");
  if (options.one_stage_at_a_time) fail<UsageError>("--one-stage-at-a-time is for packages and onnx devices");
  expect_enough_memory(model, precision);
  const cpu::PackedCache cache{gloam_cache_folder() / "packed", fs::canonical(model.folder()),
                               model.checkpoint()->stamp()};
  const auto compile = [&](const Graph& graph) { return cpu::compile(graph, precision, cache, pool, watcher); };
  const Model& graphs = model.model();
  return {graphs.encoder ? compile(*graphs.encoder) : nullptr, graphs.embedding ? compile(*graphs.embedding) : nullptr,
          compile(graphs.decoder)};
}

// The checkpoint's graphs as ONNX files, in the disposable cache.
fs::path cached_graphs(const OpenModel& model, Precision precision, ThreadPool& pool, Watcher& watcher) {
  const std::string source = fs::canonical(model.folder());
  fs::path folder =
      gloam_cache_folder() / "onnx" / fmt::format("{:016x}-{}", std::hash<std::string>()(source), name_of(precision));
  const std::string stamp = fmt::format("{}\n{}\n{}\n", GLOAM_VERSION, source, model.checkpoint()->stamp());
  const auto is_current = [&] { return fs::exists(folder / "stamp") && read_file(folder / "stamp", 1 << 20) == stamp; };
  if (is_current()) return folder;
  AtomicFolder output(folder, watcher);
  if (is_current()) return folder;  // Whoever held the lock has made it.
  write_graphs(model.model(), {{precision}, onnx::CrossKeys::kCached}, output.draft(), pool, watcher);
  write_file(output.draft() / "stamp", stamp);
  output.commit();
  return folder;
}

Programs load_for_onnx(const OpenModel& model, std::string_view provider, const EngineOptions& options,
                       ThreadPool& pool, Watcher& watcher) {
  const auto runtime = onnx::start_runtime(provider, pool.size(), options.one_stage_at_a_time);
  fs::path folder = model.folder();
  if (model.checkpoint() != nullptr) {
    folder = cached_graphs(model, options.precision.value_or(kDefaultPrecision), pool, watcher);
  } else if (options.precision) {
    watcher.warn("a package runs at the precision that it was exported with, whatever --precision says");
  }
  const auto load = [&](const fs::path& file, int stage) {
    return file.empty() ? nullptr : onnx::load_program(runtime, folder / file, stage);
  };
  const GraphFiles files = graph_files(model.facts().family);
  return {load(files.encoder, 0), load(files.embedding, 1), load(files.decoder, 1)};
}

}  // namespace

Programs load_programs(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher) {
  const std::string& device = options.device;
  if (device.starts_with(kOnnxDevice))
    return load_for_onnx(model, device.substr(kOnnxDevice.size()), options, pool, watcher);
  if (device != "cpu")
    fail<UsageError>("there is no device {:?}; give cpu, or onnx:PROVIDER, such as onnx:cuda", device);
  if (model.checkpoint() == nullptr) return load_for_onnx(model, "cpu", options, pool, watcher);
  return compile_for_cpu(model, options, pool, watcher);
}

}  // namespace gloam
