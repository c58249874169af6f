// A model's named intermediates and logits for given tokens, to compare with another implementation.
#pragma once

#include <map>
#include <string>

#include "tasks/engine.h"

namespace gloam {

// `audio` may be null. Sound beyond 30 s is cut into consecutive windows, whose rows are joined.
std::map<std::string, Matrix> trace(const OpenModel& model, const EngineOptions& options, const Tokens& ids,
                                    AudioSource* audio, Watcher& watcher);

}  // namespace gloam
