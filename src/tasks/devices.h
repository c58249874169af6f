// Chooses a back end, and has it make a program of each of a model's graphs.
#pragma once

#include "backends/cpu/experts/expert_cache.h"
#include "base/thread_pool.h"
#include "graph/program.h"
#include "tasks/open_model.h"

namespace gloam {

inline constexpr Precision kDefaultPrecision = Precision::kInt8;

struct EngineOptions {
  std::optional<Precision> precision;
  int threads = 0;             // 0 for one for each core that the process may use.
  std::string device = "cpu";  // Or "onnx:PROVIDER". A package runs in ONNX Runtime either way.
  // For small cards, with ONNX Runtime: the encoder and the decoder are never loaded together.
  bool one_stage_at_a_time = false;
  // Bounds the whole process. Without it, a model that streams experts takes most of what is available.
  std::optional<Index> memory;
  Index draft_depth = 1;  // How many tokens a draft layer guesses at a time.
};

// Those for the graphs that the model lacks are null.
struct Programs {
  std::unique_ptr<cpu::ExpertCache> experts;
  std::unique_ptr<Program> encoder;
  std::unique_ptr<Program> embedding;
  std::unique_ptr<Program> decoder;
  std::unique_ptr<Program> draft;
};

// Throws for a device that is not there, which can be known before any model is downloaded.
void expect_device(const EngineOptions& options);

bool uses_onnx(const OpenModel& model, const EngineOptions& options);

// The bound on the process when it runs this model.
Index memory_budget(const OpenModel& model, const EngineOptions& options);

Programs load_programs(const OpenModel& model, const EngineOptions& options, ThreadPool& pool, Watcher& watcher);

}  // namespace gloam
