#include "tasks/devices.h"

#include <mutex>

#include "backends/cpu/backend.h"
#include "backends/cpu/kernels/instructions.h"
#include "backends/cuda/backend.h"
#include "backends/cuda/loader.h"
#include "backends/onnx/backend.h"
#include "base/atomic_folder.h"
#include "base/error.h"
#include "base/system.h"
#include "tasks/export/export.h"
#include "tasks/package/package.h"

namespace gloam {
namespace {

// For caches, working memory and CUDA's own.
constexpr Index kGpuMarginBytes = 500'000'000;

// The highest precision that fits, as a remedy.
std::optional<std::string> precision_that_fits(Index available, const std::function<Index(Precision)>& bytes_at) {
  for (const Precision lower : {Precision::kBf16, Precision::kInt8, Precision::kInt4}) {
    if (const Index less = bytes_at(lower); less <= available)
      return fmt::format("With --precision {} it needs {}", name_of(lower), format_bytes(less));
  }
  return std::nullopt;
}

void expect_enough_memory(const OpenModel& model, Precision precision, Index available, bool was_given) {
  const Index needed = model.memory_needed(precision, 1);
  if (needed <= available) return;
  const std::string remedy = precision_that_fits(available, [&](Precision lower) {
                               return model.memory_needed(lower, 1);
                             }).value_or(was_given ? "Raise --memory" : "Free some memory, or choose a smaller model");
  fail("{} needs {} of memory at {}, but only {} is available. {}", model.path().string(), format_bytes(needed),
       name_of(precision), format_bytes(available), remedy);
}

Programs compile_for_cpu(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher) {
  const Precision precision = options.precision.value_or(kDefaultPrecision);
  const Index budget = memory_budget(model, options);
  expect_enough_memory(model, precision, budget, options.memory.has_value());
  if (options.memory || model.streams_experts()) limit_memory(budget);

  Programs programs{.experts = std::make_unique<cpu::ExpertCache>()};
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

// Quantizing speeds up only products of a few rows, and an encoder has none.
Precision encoder_precision_on_gpu(Precision chosen) { return std::max(chosen, Precision::kBf16); }

Programs compile_for_cuda(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher) {
  const Precision precision = options.precision.value_or(kDefaultPrecision);
  const Model& graphs = model.model();
  const bool drafts = graphs.draft && options.draft_depth > 0;
  Programs programs{cuda::open_gpu(), std::make_unique<cpu::ExpertCache>()};
  cuda::Device& gpu = *programs.gpu;
  expect_room_on_gpu(model.path(), gpu, options, [&](Precision tried) {
    return cuda::matrix_bytes(graphs.decoder, tried, gpu) +
           (drafts ? cuda::matrix_bytes(*graphs.draft, tried, gpu, &graphs.decoder) : 0) +
           (graphs.encoder ? cuda::matrix_bytes(*graphs.encoder, encoder_precision_on_gpu(tried), gpu) : 0);
  });

  const Index budget = memory_budget(model, options);
  if (model.streams_experts()) {
    const cpu::MemoryNeed need = model.memory_need(precision, kFewestPromptRows);
    if (const Index least = memory_outside_pages() + need.working + need.largest_expert; least > budget)
      fail("{} needs {} of memory for its experts; raise --memory", model.path().string(), format_bytes(least));
  }

  const cuda::Machine machine{precision, gpu, pool, *programs.experts};
  if (graphs.encoder) {
    programs.encoder =
        cuda::compile(*graphs.encoder, {encoder_precision_on_gpu(precision), gpu, pool, *programs.experts}, watcher);
  }
  // It only looks rows up.
  if (graphs.embedding)
    programs.embedding = cpu::compile(*graphs.embedding, {precision, {}, pool, *programs.experts}, watcher);
  programs.decoder = cuda::compile(graphs.decoder, machine, watcher);
  if (drafts) programs.draft = cuda::compile(*graphs.draft, machine, watcher, programs.decoder.get());
  // Only now, so that what CUDA itself takes is counted.
  if (options.memory || model.streams_experts()) limit_memory(budget);
  return programs;
}

std::string provider_of(const EngineOptions& options) {
  if (options.on_cuda()) fail<UsageError>("a package runs in ONNX Runtime; give --device onnx:cuda, or the checkpoint");
  return options.on_onnx() ? options.device.substr(options.device.find(':') + 1) : "cpu";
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

Programs load_for_onnx(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher) {
  if (model.streams_experts())
    fail<UsageError>("{} is a mixture-of-experts model, which runs only with --device cpu or cuda",
                     model.facts().architecture);
  const auto runtime = start_onnx(options, pool.size());
  fs::path folder = model.path();
  if (model.checkpoint() != nullptr) {
    const Precision precision = options.precision.value_or(kDefaultPrecision);
    const auto write = [&](const fs::path& draft) {
      write_graphs(model.model(), {{precision}, onnx::CrossKeys::kCached}, draft, pool, watcher);
    };
    folder = cached_onnx(model.path(), model.checkpoint()->stamp(), name_of(precision), write, watcher);
  } else if (options.precision) {
    warn_of_fixed_precision(watcher);
  }
  if (provider_of(options) == "cpu" && !options.one_stage_at_a_time) expect_weights_fit(folder, model);
  const auto load = [&](const fs::path& file, int stage) {
    return file.empty() ? nullptr : onnx::load_program(runtime, folder / file, stage);
  };
  const GraphFiles files = graph_files(model.facts().family);
  return {nullptr, nullptr, load(files.encoder, 0), load(files.embedding, 1), load(files.decoder, 1)};
}

}  // namespace

void expect_device(const EngineOptions& options) {
  static std::once_flag once;
  std::call_once(once, cpu::limit_instruction_sets);
  if (options.on_onnx()) return void(onnx::start_runtime(provider_of(options), 1, false));
  if (options.device != "cpu" && !options.on_cuda())
    fail<UsageError>("there is no device {:?}; give cpu, cuda, or onnx:PROVIDER, such as onnx:cuda", options.device);
  if (options.precision == Precision::kF16 || options.flow_precision == Precision::kF16)
    fail<UsageError>("f16 is for exports and onnx devices; the {} device has bf16", options.device);
  if (options.on_cuda()) cuda::expect_gpu();
}

std::shared_ptr<onnx::Runtime> start_onnx(const EngineOptions& options, int threads) {
  if (options.memory) fail<UsageError>("--memory cannot bound ONNX Runtime");
  return onnx::start_runtime(provider_of(options), threads, options.one_stage_at_a_time);
}

fs::path cached_onnx(const fs::path& checkpoint, const std::string& stamp, std::string_view name,
                     const std::function<void(const fs::path& folder)>& write, Watcher& watcher) {
  const std::string source = fs::canonical(checkpoint);
  fs::path folder = gloam_cache_folder() / "onnx" / fmt::format("{:016x}-{}", std::hash<std::string>()(source), name);
  const std::string wanted = fmt::format("{}\n{}\n{}\n", GLOAM_VERSION, source, stamp);
  const auto is_current = [&] {
    return fs::exists(folder / "stamp") && read_file(folder / "stamp", 1 << 20) == wanted;
  };
  if (is_current()) return folder;
  AtomicFolder output(folder, watcher);
  if (is_current()) return folder;  // Whoever held the lock has made it.
  fs::remove_all(folder);
  write(output.draft());
  write_file(output.draft() / "stamp", wanted);
  output.commit();
  return folder;
}

void warn_of_fixed_precision(Watcher& watcher) {
  watcher.warn("a package runs at the precision that it was exported with, whatever --precision says");
}

void expect_room_on_gpu(const fs::path& model, const cuda::Device& gpu, const EngineOptions& options,
                        const std::function<Index(Precision)>& bytes_at) {
  const Precision precision = options.precision.value_or(kDefaultPrecision);
  const auto needed = [&](Precision tried) { return bytes_at(tried) + kGpuMarginBytes; };
  const Index available = gpu.free_memory();
  if (needed(precision) <= available) return;
  fail("{} needs {} of GPU memory at {}, but the {} has only {} free. {}", model.string(),
       format_bytes(needed(precision)), name_of(precision), gpu.name(), format_bytes(available),
       precision_that_fits(available, needed).value_or("Free some, or use --device cpu"));
}

bool uses_onnx(const OpenModel& model, const EngineOptions& options) {
  return options.on_onnx() || model.checkpoint() == nullptr;
}

Index memory_budget(const OpenModel& model, const EngineOptions& options) {
  return options.memory.value_or(model.streams_experts() ? available_memory() / 10 * 9 : available_memory());
}

Programs load_programs(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher) {
  for (const std::string& warning : model.model().warnings) watcher.warn(warning);
  expect_device(options);
  if (uses_onnx(model, options)) return load_for_onnx(model, options, pool, watcher);
  if (options.one_stage_at_a_time) fail<UsageError>("--one-stage-at-a-time is for packages and onnx devices");
  return (options.on_cuda() ? compile_for_cuda : compile_for_cpu)(model, options, pool, watcher);
}

}  // namespace gloam
