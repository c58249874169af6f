// The onnx back end: ONNX Runtime, on packages and on graphs that it first writes to the disposable cache.
#pragma once

#include "backends/backend.h"
#include "backends/network.h"

namespace gloam::ort {

// Throws, listing those that it has, if the library lacks the provider. With `one_stage_at_a_time`, each stage is
// released before the next is loaded. The pool must outlive the back end.
std::unique_ptr<Backend> make_backend(std::string_view provider, bool one_stage_at_a_time, ThreadPool& pool);

std::unique_ptr<Network> open_network(const fs::path& path, std::string_view provider, int threads,
                                      Convolutions convolutions);

}  // namespace gloam::ort
