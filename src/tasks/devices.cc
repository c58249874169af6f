#include "tasks/devices.h"

#include <algorithm>
#include <mutex>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/instructions.h"
#include "backends/onnx/backend.h"
#include "base/atomic_folder.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/system.h"
#include "tasks/export/export.h"
#include "tasks/package/package.h"

namespace gloam {
namespace {

constexpr std::string_view kOnnxDevice = "onnx:";

void expect_enough_memory(const OpenModel& model, Precision precision, Index available, bool was_given) {
  const Index needed = model.memory_needed(precision, 1);
  if (needed <= available) return;
  std::string remedy = was_given ? "Raise --memory" : "Free some memory, or choose a smaller model";
  for (const Precision lower : {Precision::kInt4, Precision::kInt8, Precision::kBf16}) {
    if (const Index less = model.memory_needed(lower, 1); less <= available) {
      remedy = fmt::format("With --precision {} it needs {}", name_of(lower), format_bytes(less));
    }
  }
  fail("{} needs {} of memory at {}, but only {} is available. {}", model.path().string(), format_bytes(needed),
       name_of(precision), format_bytes(available), remedy);
}

Programs compile_for_cpu(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher) {
  const Precision precision = options.precision.value_or(kDefaultPrecision);
  if (options.one_stage_at_a_time) fail<UsageError>("--one-stage-at-a-time is for packages and onnx devices");
  const Index budget = memory_budget(model, options);
  expect_enough_memory(model, precision, budget, options.memory.has_value());

  Programs programs{.experts = std::make_unique<cpu::ExpertCache>()};
  if (options.memory || model.streams_experts()) programs.limit = std::make_unique<MemoryLimit>(budget);
  const cpu::Machine machine{
      precision,
      {gloam_cache_folder() / "packed", fs::canonical(model.path()), model.checkpoint()->stamp()},
      pool,
      *programs.experts};
  const Model& graphs = model.model();
  if (graphs.encoder) programs.encoder = cpu::compile(*graphs.encoder, machine, watcher);
  if (graphs.embedding) programs.embedding = cpu::compile(*graphs.embedding, machine, watcher);
  programs.decoder = cpu::compile(graphs.decoder, machine, watcher);
  if (graphs.draft && options.draft_depth > 0)
    programs.draft = cpu::compile(*graphs.draft, machine, watcher, programs.decoder.get());
  return programs;
}

std::string provider_of(const EngineOptions& options) {
  return options.device == "cpu" ? "cpu" : options.device.substr(kOnnxDevice.size());
}

void expect_weights_fit(const fs::path& folder, const OpenModel& model) {
  Index bytes = 0;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.path().extension() == ".data") bytes += static_cast<Index>(entry.file_size());
  }
  if (bytes <= available_memory()) return;
  fail("{} has {} of weights, but only {} of memory is available. Choose a lower precision, or a smaller model",
       model.path().string(), format_bytes(bytes), format_bytes(available_memory()));
}

std::vector<fs::path> graph_files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::path& path : fs::recursive_directory_iterator(folder)) {
    if (path.extension() == ".onnx" || path.extension() == ".data") files.push_back(path);
  }
  return files;
}

Programs load_for_onnx(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher) {
  if (model.streams_experts())
    fail<UsageError>("{} is a mixture-of-experts model, which runs only with --device cpu", model.facts().architecture);
  const auto runtime = start_onnx(options, pool.size());
  fs::path folder = model.path();
  if (model.checkpoint() != nullptr) {
    const Precision precision = options.precision.value_or(kDefaultPrecision);
    const auto write = [&](const fs::path& draft) {
      write_graphs(model.model(), {{precision}, onnx::CrossKeys::kCached}, draft, pool, watcher);
    };
    folder = cached_onnx(model.path(), model.checkpoint()->stamp(), name_of(precision), write, pool, watcher);
  } else if (options.precision) {
    warn_of_fixed_precision(watcher);
  }
  if (provider_of(options) == "cpu" && !options.one_stage_at_a_time) expect_weights_fit(folder, model);
  const auto load = [&](const fs::path& file, int stage) {
    return file.empty() ? nullptr : onnx::load_program(runtime, folder / file, stage);
  };
  const GraphFiles files = graph_files(model.facts().family);
  return {.encoder = load(files.encoder, 0), .embedding = load(files.embedding, 1), .decoder = load(files.decoder, 1)};
}

}  // namespace

void expect_device(const EngineOptions& options) {
  static std::once_flag once;
  std::call_once(once, cpu::limit_instruction_sets);
  if (options.device.starts_with(kOnnxDevice)) return void(onnx::start_runtime(provider_of(options), 1, false));
  if (options.device != "cpu")
    fail<UsageError>("there is no device {:?}; give cpu, or onnx:PROVIDER, such as onnx:cuda", options.device);
  if (options.precision == Precision::kF16 || options.flow_precision == Precision::kF16)
    fail<UsageError>("f16 is for exports and onnx devices; the cpu device has bf16");
}

std::shared_ptr<onnx::Runtime> start_onnx(const EngineOptions& options, int threads) {
  if (options.memory) fail<UsageError>("--memory cannot bound ONNX Runtime");
  return onnx::start_runtime(provider_of(options), threads, options.one_stage_at_a_time);
}

fs::path cached_onnx(const fs::path& checkpoint, const std::string& stamp, std::string_view name,
                     const std::function<void(const fs::path& folder)>& write, ThreadPool& pool, Watcher& watcher) {
  const std::string source = fs::canonical(checkpoint);
  fs::path folder = gloam_cache_folder() / "onnx" / fmt::format("{:016x}-{}", std::hash<std::string>()(source), name);
  const std::string wanted = fmt::format("{}\n{}\n{}\n", GLOAM_VERSION, source, stamp);
  const auto is_current = [&] {
    return fs::exists(folder / "stamp") && read_file(folder / "stamp", 1 << 20) == wanted &&
           std::ranges::all_of(graph_files_in(folder),
                               [&](const fs::path& file) { return is_intact(file, pool, watcher); });
  };
  if (is_current()) return folder;
  AtomicFolder output(folder, watcher);
  if (is_current()) return folder;  // Whoever held the lock has made it.
  fs::remove_all(folder);
  write(output.draft());
  for (const fs::path& file : graph_files_in(output.draft())) record_checksum(file, pool, watcher);
  write_file(output.draft() / "stamp", wanted);
  output.commit();
  return folder;
}

void warn_of_fixed_precision(Watcher& watcher) {
  watcher.warn("a package runs at the precision that it was exported with, whatever --precision says");
}

bool uses_onnx(const OpenModel& model, const EngineOptions& options) {
  return options.device != "cpu" || model.checkpoint() == nullptr;
}

Index memory_budget(const OpenModel& model, const EngineOptions& options) {
  const Index free = model.streams_experts() ? available_memory() / 10 * 9 : available_memory();
  return options.memory.value_or(free + held_outside_pages());
}

Programs load_programs(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher) {
  for (const std::string& warning : model.model().warnings) watcher.warn(warning);
  expect_device(options);
  return uses_onnx(model, options) ? load_for_onnx(model, options, pool, watcher)
                                   : compile_for_cpu(model, options, pool, watcher);
}

}  // namespace gloam
