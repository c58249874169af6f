// The files that go with a checkpoint's weights, such as its tokenizer.
#pragma once

#include "base/file.h"

namespace gloam {

// Copies get published, so it refuses a link that passes another file off under this name.
void copy_side_file(const fs::path& source, const fs::path& destination);

}  // namespace gloam
