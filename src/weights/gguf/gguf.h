// The GGUF format, versions 2 and 3: typed settings, a list of tensors, then their bytes.
#pragma once

#include "base/json.h"
#include "weights/stored_tensor.h"

namespace gloam {

struct Gguf {
  Json settings;                      // One object, whose keys keep their dots.
  std::vector<StoredTensor> tensors;  // Shapes are outermost first, as everywhere in gloam.
  std::string stamp;
};

// Given any file of a split model, reads them all.
Gguf read_gguf(const fs::path& path);

// Reads only this file. The first part has the settings.
Gguf read_gguf_part(const fs::path& path);

}  // namespace gloam
