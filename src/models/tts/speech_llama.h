// GLM-TTS's Llama, which continues text with speech codes.
#pragma once

#include "graph/graph.h"
#include "graph/token_facts.h"
#include "weights/checkpoint.h"

namespace gloam {

struct SpeechTokens {
  TokenId begin_audio = 0;
  TokenId end_audio = 0;
  TokenId first_code = 0;  // Code c is this token plus c.

  // The head's logits are those of end-of-audio, and then of each code.
  TokenFacts facts() const;
};

// ids -> logits [chosen rows, 32769]
void record_speech_llama(const Checkpoint& checkpoint, SpeechTokens tokens, Graph& graph);

}  // namespace gloam
