// GLM-TTS's Llama, which continues text with speech codes.
#pragma once

#include "graph/graph.h"
#include "models/facts.h"
#include "weights/checkpoint.h"

namespace gloam {

// ids -> logits [chosen rows, 32769]: that of end-of-audio, and then those of the codes.
void record_speech_llama(const Checkpoint& checkpoint, const SpeechFacts& tokens, Graph& graph);

}  // namespace gloam
