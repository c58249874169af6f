// inference_metadata.yaml, which onnx-genai reads: version 1.2, in the later dialect.
#pragma once

#include "models/facts.h"
#include "runtime/package/yaml.h"
#include "tools/package/policies.h"

namespace gloam {

struct TokenizerFiles {
  std::vector<std::string> names;
  Index vocabulary = 0;  // The highest id plus one, or 0 without a tokenizer.
};

// `components` holds "decoder", any "audio_encoder", "encoder" and "embedding", and the policies.
Document inference_metadata(const ModelFacts& facts, const Components& components, const TokenizerFiles& tokenizer);

}  // namespace gloam
