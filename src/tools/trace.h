// A model's named intermediates and logits for given tokens, to compare with another implementation.
#pragma once

#include <map>
#include <string>

#include "audio/source.h"
#include "runtime/open_model.h"
#include "runtime/options.h"

namespace gloam {

// `audio` may be null. Sound beyond 30 s is cut into consecutive windows, whose rows are joined. For a model that
// speaks, it is the trace of its speech tokenizer on the recording, and there are no ids.
std::map<std::string, Matrix> trace(const OpenModel& model, const RuntimeOptions& options, const Tokens& ids,
                                    AudioSource* audio, Watcher& watcher);

}  // namespace gloam
