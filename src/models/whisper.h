// Whisper: the speech encoder, and a decoder that attends to its states.
#pragma once

#include "models/model.h"

namespace gloam {

ModelFacts whisper_facts(const Json& config);
void record_whisper(const Checkpoint& checkpoint, Model& model);

}  // namespace gloam
