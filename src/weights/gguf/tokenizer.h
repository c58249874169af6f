// The tokenizer in a GGUF file's header.
#pragma once

#include "base/json.h"

namespace gloam {

// What tokenizer.json would hold.
Json gguf_tokenizer(const Json& settings, const std::string& source);

}  // namespace gloam
