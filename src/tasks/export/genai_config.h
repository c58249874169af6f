// genai_config.json, which onnxruntime-genai reads.
#pragma once

#include "models/model.h"
#include "tasks/export/policies.h"
#include "tasks/package/yaml.h"

namespace gloam {

// The model's type as that program names it. Throws for a model that it cannot load.
std::string genai_type(const ModelFacts& facts);

Document genai_config(const ModelFacts& facts, const Json& config, const Components& components);

// The log-mel front end, as a sequence of that program's own operators.
Document genai_audio_processor(const ModelFacts& facts);

}  // namespace gloam
