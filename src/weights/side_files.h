// The files that go with a checkpoint's weights, such as its tokenizer.
#pragma once

#include "base/file.h"

namespace gloam {

// Copies get published, so this refuses a link that passes another file off under the name of a side file. Links into
// Hugging Face's cache are fine, and so is a file that is absent.
void expect_copyable(const fs::path& source);

// Checks as above.
void copy_side_file(const fs::path& source, const fs::path& destination);

}  // namespace gloam
