// KV caches of prompts, kept on disk so that a restart does not have to compute them again.
#pragma once

#include "generate/prefix.h"
#include "tasks/engine.h"

namespace gloam {

// Null unless the options ask for one.
std::unique_ptr<PromptStore> open_prompt_store(const OpenModel& model, Engine& engine, const LoadOptions& load,
                                               Watcher& watcher);

}  // namespace gloam
