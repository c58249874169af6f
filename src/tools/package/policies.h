// The small graphs without weights that turn a decoder into a generation loop.
#pragma once

#include <map>

#include "onnx/builder.h"

namespace gloam {

struct Component {
  fs::path file;  // In the package.
  onnx::Interface interface;
};

using Components = std::map<std::string, Component>;

// Writes "start", "last_logits", "sampler", "termination" and "advance" for a model's own components, and adds them.
void add_policies(const fs::path& package, Components& components);

}  // namespace gloam
