// The tokenizer in a GGUF file's header.
#pragma once

#include "base/json.h"

namespace gloam {

// What tokenizer.json would hold, but for the merges. They are many, and "tokenizer.ggml.merges" has them in that form.
Json gguf_tokenizer(const Json& settings, const std::string& source);

}  // namespace gloam
