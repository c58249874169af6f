// An ONNX file as its protocol buffer.
#pragma once

#include <fcntl.h>
#include <onnx/onnx_pb.h>

#include "base/error.h"
#include "base/file.h"

namespace gloam::onnx {

namespace pb = ::ONNX_NAMESPACE;

inline pb::ModelProto read_model(const fs::path& path) {
  pb::ModelProto model;
  if (!model.ParseFromFileDescriptor(File(path, O_RDONLY | O_NONBLOCK).descriptor()) || model.opset_import().empty())
    fail("{} is damaged, or is not an ONNX model. Export or download the package again", path.string());
  return model;
}

}  // namespace gloam::onnx
