// Chooses a back end, and has it make a program of each of a model's graphs.
#pragma once

#include "backends/cpu/experts/expert_cache.h"
#include "backends/onnx/backend.h"
#include "base/thread_pool.h"
#include "graph/program.h"
#include "tasks/open_model.h"

namespace gloam {

inline constexpr Precision kDefaultPrecision = Precision::kInt8;

struct EngineOptions {
  std::optional<Precision> precision;
  std::optional<Precision> flow_precision;  // Of GLM-TTS's DiT.
  int threads = 0;                          // 0 for one for each core that the process may use.
  std::string device = "cpu";               // Or "onnx:PROVIDER". A package runs in ONNX Runtime either way.
  // For small cards, with ONNX Runtime: the encoder and the decoder are never loaded together.
  bool one_stage_at_a_time = false;
  // Bounds the whole process. Without it, a model that streams experts takes most of what is available.
  std::optional<Index> memory;
  Index draft_depth = 1;  // How many tokens a draft layer guesses at a time.
};

// Those for the graphs that the model lacks are null.
struct Programs {
  std::unique_ptr<MemoryLimit> limit;  // Null if there is none.
  std::unique_ptr<cpu::ExpertCache> experts;
  std::unique_ptr<Program> encoder;
  std::unique_ptr<Program> embedding;
  std::unique_ptr<Program> decoder;
  std::unique_ptr<Program> draft;
};

// Throws for a device that is not there, which can be known before any model is downloaded.
void expect_device(const EngineOptions& options);

// ONNX Runtime, with the provider that the device names.
std::shared_ptr<onnx::Runtime> start_onnx(const EngineOptions& options, int threads);

// A folder of the disposable cache, which `write` fills with a checkpoint's ONNX files unless they are there already.
fs::path cached_onnx(const fs::path& checkpoint, const std::string& stamp, std::string_view name,
                     const std::function<void(const fs::path& folder)>& write, ThreadPool& pool, Watcher& watcher);

void warn_of_fixed_precision(Watcher& watcher);

bool uses_onnx(const OpenModel& model, const EngineOptions& options);

// The bound on the process when it runs this model.
Index memory_budget(const OpenModel& model, const EngineOptions& options);

Programs load_programs(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher);

}  // namespace gloam
