// Runs an ONNX file that has the ports which lowering gives, whoever wrote it.
#pragma once

#include "backends/onnx/provider.h"
#include "graph/program.h"

namespace gloam::ort {

// The sequences of a batch run one after another. Their KV caches stay on the provider's device.
std::unique_ptr<Program> load_program(std::shared_ptr<Provider> provider, const fs::path& path, int stage);

}  // namespace gloam::ort
