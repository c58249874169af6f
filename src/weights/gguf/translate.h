// A GGUF model in transformers' terms, so that nothing above needs to know the format.
#pragma once

#include "weights/gguf/gguf.h"

namespace gloam {

// Throws, naming it, for an architecture that gloam lacks.
Json gguf_config(const Gguf& gguf);

// Under transformers' names, with stacked experts taken apart.
std::vector<StoredTensor> gguf_tensors(const Gguf& gguf);

// What generation_config.json would hold of sampling.
Json gguf_generation_config(const Json& settings, const std::string& source);

// What tokenizer.json would hold.
Json gguf_tokenizer(const Json& settings, const std::string& source);

}  // namespace gloam
