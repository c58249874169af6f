// The recogniser that supplies or checks a voice's transcript.
#pragma once

#include "runtime/model_source.h"
#include "runtime/options.h"
#include "tasks/speak/voice.h"

namespace gloam {

// It loads the recogniser for each call, on the cpu. Without a model's name, that is the best one in Hugging Face's
// cache. If there is none, GLM-ASR is downloaded to supply a transcript, but not merely to check one.
Hearing hearing_with(const ModelSource& recogniser, const RuntimeOptions& options, Watcher& watcher);

}  // namespace gloam
