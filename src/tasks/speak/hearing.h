// The recogniser that supplies or checks a voice's transcript.
#pragma once

#include "tasks/devices.h"
#include "tasks/model_source.h"
#include "tasks/speak/voice.h"

namespace gloam {

// It loads the recogniser for each call. Without a model's name, that is the best one in Hugging Face's cache. If there
// is none, GLM-ASR is downloaded to supply a transcript, but not merely to check one.
Hearing hearing_with(const ModelSource& recogniser, const EngineOptions& options, Watcher& watcher);

}  // namespace gloam
