// The recogniser that supplies or checks a voice's transcript.
#pragma once

#include "tasks/devices.h"
#include "tasks/model_source.h"
#include "tasks/speak/voice.h"

namespace gloam {

// It loads the recogniser for each call. Without a model's name, that is GLM-ASR; but a transcript is only checked by a
// recogniser that has been downloaded already.
Hearing hearing_with(const ModelSource& recogniser, const EngineOptions& options, Watcher& watcher);

}  // namespace gloam
