// The two further views of a recording that GLM-TTS takes a voice from.
#pragma once

#include "base/thread_pool.h"

namespace gloam {

inline constexpr Index kSpeechRate = 24000;
inline constexpr Index kSpeechHop = 480;

// The log-mel that the flow continues. 24 kHz -> [samples / 480, 80].
Matrix speech_mel(std::span<const float> samples, ThreadPool& pool);

// Kaldi's filter bank, less each bin's mean, for the speaker network. At least 400 samples at 16 kHz -> [frames, 80].
Matrix speaker_fbank(std::span<const float> samples, ThreadPool& pool);

}  // namespace gloam
