// A model's named intermediates and logits for given tokens, to compare with another implementation.
#pragma once

#include <map>
#include <string>

#include "tasks/engine.h"
#include "tasks/speak/speech_model.h"

namespace gloam {

// `audio` may be null. Sound beyond 30 s is cut into consecutive windows, whose rows are joined.
std::map<std::string, Matrix> trace(const OpenModel& model, const EngineOptions& options, const Tokens& ids,
                                    AudioSource* audio, Watcher& watcher);

// GLM-TTS's speech tokenizer on a recording.
std::map<std::string, Matrix> trace_voice(const SpeechModel& model, const EngineOptions& options, const Tokens& ids,
                                          AudioSource* audio, Watcher& watcher);

}  // namespace gloam
