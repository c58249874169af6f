// ONNX Runtime, with one execution provider.
//
// The library is loaded on first use: other work does not pay for its start, and GLOAM_ONNXRUNTIME can name another
// build of it, such as one for CUDA.
#pragma once

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <map>

#include "onnx/ports.h"

namespace gloam::ort {

inline constexpr std::string_view kCpuProvider = "CPUExecutionProvider";

class Provider {
 public:
  // Throws, listing those that it has, if the library lacks the provider.
  Provider(std::string_view provider, int threads, bool one_stage_at_a_time);

  bool is_cpu() const { return provider_ == kCpuProvider; }

  // The graph's session, which is loaded if need be. Graphs that take turns token by token share a stage.
  Ort::Session& session(const fs::path& path, int stage, Watcher& watcher);

  // A session for the caller to keep. `rewritten`, unless it is empty, stands in for the file's bytes.
  Ort::Session load(const fs::path& path, Watcher& watcher, std::string_view rewritten = {}) const;

 private:
  std::string provider_;
  int threads_;
  bool one_stage_at_a_time_;
  int stage_ = 0;
  std::map<fs::path, Ort::Session> sessions_;
};

// Not yet filled.
Ort::Value host_tensor(onnx::Type type, const std::vector<Index>& shape);
Ort::MemoryInfo host_memory();

// Polls the watcher meanwhile, and stops the run if that throws.
void run_watched(Ort::Session& session, const Ort::IoBinding& binding, Watcher& watcher);

}  // namespace gloam::ort
