// The time of each stage of GLM-TTS, on fixed work: a voice of 5 s, 60 tokens of text and 10 s of speech.
#pragma once

#include "runtime/loaded_model.h"

namespace gloam {

// Each stage's name and median seconds. "first_chunk" is the delay to the first sound when streaming by chunks.
std::vector<std::pair<std::string, double>> measure_speech(const OpenModel& opened, const RuntimeOptions& options,
                                                           int repeats, Watcher& watcher);

}  // namespace gloam
