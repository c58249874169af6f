// GLM-ASR: the speech encoder with rotary positions, a projector, and a Llama whose placeholder tokens take the
// projected rows. It was published in two layouts: the current one of transformers, and the original one.
#pragma once

#include "models/model.h"

namespace gloam {

ModelFacts glm_asr_facts(const Json& config);

// Adds the audio placeholder, and drops the ids that its config holds only as Llama's defaults.
void complete_glm_asr_tokens(const Json& config, TokenFacts& tokens);

void record_glm_asr(const Checkpoint& checkpoint, Model& model);

}  // namespace gloam
