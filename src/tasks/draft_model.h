// A small model that guesses tokens for a large one.
#pragma once

#include "runtime/loaded_model.h"
#include "tasks/load_options.h"

namespace gloam {

struct DraftModel {
  // Throws unless `load.draft_model` has the tokens of `target`.
  DraftModel(const OpenModel& target, const LoadOptions& load, Watcher& watcher);

  OpenModel opened;
  LoadedModel loaded;
  std::unique_ptr<Program> decoder;
};

// Null if the options ask for none.
std::unique_ptr<DraftModel> load_draft_model(const OpenModel& target, const LoadOptions& load, Watcher& watcher);

}  // namespace gloam
