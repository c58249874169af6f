// A checkpoint as an ONNX package.
#pragma once

#include "onnx/lowering.h"
#include "runtime/model_source.h"

namespace gloam {

// The program whose metadata a package gets: onnx-genai, or onnxruntime-genai.
enum class PackageReader : std::uint8_t { kOnnxGenai, kOrtGenai };

struct ExportOptions {
  PackageReader reader = PackageReader::kOnnxGenai;
  onnx::Precisions precisions;
  std::optional<Precision> flow_precision;  // Of GLM-TTS's DiT.
  int threads = 0;
};

// Whatever can be refused is refused before weights are downloaded or a file is written. The package appears whole or
// not at all, and replaces only an earlier one of gloam's.
void export_package(const ModelSource& source, const fs::path& destination, const ExportOptions& options,
                    Watcher& watcher);

}  // namespace gloam
