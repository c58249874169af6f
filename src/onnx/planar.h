// ONNX Runtime has direct kernels only for convolutions over a plane. One along a line first has its input copied out
// once for each tap, which is a quarter of a vocoder's time.
#pragma once

#include <string>

#include "base/file.h"

namespace gloam::onnx {

// The model at `path`, serialized, with each convolution along a line made one over a plane of height 1.
std::string with_planar_convolutions(const fs::path& path);

}  // namespace gloam::onnx
