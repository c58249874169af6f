// A checkpoint as an ONNX package.
#pragma once

#include "backends/onnx/lowering.h"
#include "models/model.h"
#include "tasks/export/policies.h"
#include "tasks/model_source.h"

namespace gloam {

enum class Runtime : std::uint8_t { kOnnxGenai, kOrtGenai };

struct ExportOptions {
  Runtime runtime = Runtime::kOnnxGenai;
  onnx::Precisions precisions;
  std::optional<Precision> flow_precision;  // Of GLM-TTS's DiT.
  int threads = 0;
};

// Whatever can be refused is refused before weights are downloaded or a file is written. The package appears whole or
// not at all, and replaces only an earlier one of gloam's.
void export_package(const ModelSource& source, const fs::path& destination, const ExportOptions& options,
                    Watcher& watcher);

// Writes the model's graphs, each in its place in `folder`.
Components write_graphs(const Model& model, onnx::Lowering lowering, const fs::path& folder, ThreadPool& pool,
                        Watcher& watcher);

}  // namespace gloam
