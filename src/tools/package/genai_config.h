// genai_config.json, which onnxruntime-genai reads.
#pragma once

#include "models/facts.h"
#include "runtime/package/yaml.h"
#include "tools/package/policies.h"

namespace gloam {

Document genai_config(const ModelFacts& facts, const Json& config, const Components& components);

// The log-mel front end, as a sequence of that program's own operators.
Document genai_audio_processor(const AudioFacts& audio);

}  // namespace gloam
