// The onnx back end: runs ONNX files that have the ports which lowering gives, whoever wrote them.
#pragma once

#include "base/file.h"
#include "graph/program.h"

namespace gloam::onnx {

class Runtime;

// With `one_stage_at_a_time`, each stage is released before the next is loaded.
std::shared_ptr<Runtime> start_runtime(std::string_view provider, int threads, bool one_stage_at_a_time);

// The sequences of a batch run one after another. Their caches stay on the provider's device.
std::unique_ptr<Program> load_program(std::shared_ptr<Runtime> runtime, const fs::path& path, int stage);

}  // namespace gloam::onnx
