// WhisperVQ: the first layers of Whisper's encoder, and the nearest row of a codebook for every 40 ms.
#pragma once

#include "graph/graph.h"
#include "weights/checkpoint.h"

namespace gloam {

inline constexpr Index kSpeechCodes = 32768;
inline constexpr Index kCodesPerSecond = 25;
inline constexpr Index kTokenizerMelBins = 128;

// Throws unless the two files describe the network below and its log-mel front end. The second may be absent.
void check_speech_tokenizer_settings(const Json& config, const Json& preprocessor_config);

// Attention is block-causal: a frame of 20 ms sees its own block of this many, and the blocks before it. 0 for a config
// whose frames all see each other.
Index read_attention_block(const Json& config);

// How many of the first frames each frame sees. Those after `real_frames` are padding.
Tokens visible_frames(Index frames, Index real_frames, Index block);

// mel [4 codes, 128], and the visible_frames() of its halved rows -> [codes, 32768], highest at the nearest code.
void record_speech_tokenizer(const Checkpoint& checkpoint, Graph& graph);

}  // namespace gloam
