// The zip files that torch.save writes: <root>/data.pkl describes views of the storages in <root>/data/.
#pragma once

#include "weights/checkpoint.h"

namespace gloam {

Checkpoint read_torch_file(const fs::path& path);

}  // namespace gloam
