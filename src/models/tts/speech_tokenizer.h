// WhisperVQ: the first layers of Whisper's encoder, and the nearest row of a codebook for every 40 ms.
#pragma once

#include "graph/graph.h"
#include "weights/checkpoint.h"

namespace gloam {

inline constexpr Index kSpeechCodes = 32768;
inline constexpr Index kCodesPerSecond = 25;
inline constexpr Index kTokenizerMelBins = 128;

// mel [4 codes, 128], and for each of its halved rows how many are real -> [codes, 32768], highest at the nearest code.
void record_speech_tokenizer(const Checkpoint& checkpoint, Graph& graph);

}  // namespace gloam
