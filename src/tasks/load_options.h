// Which model to load, and how. These hold for as long as it is loaded.
#pragma once

#include "runtime/model_source.h"
#include "runtime/options.h"
#include "tasks/option.h"

namespace gloam {

struct LoadOptions {
  ModelSource source;
  RuntimeOptions runtime;
  std::string chat_format;            // Empty for the checkpoint's own.
  std::string draft_model;            // Empty for none.
  std::optional<Index> prompt_cache;  // Its most bytes.
  std::string aligner;        // Empty for the recogniser itself if it can align, and otherwise for the usual one.
  std::string speaker_model;  // Empty for the built-in one.
};

Options options_of(LoadOptions& load);

Option precision_option(std::string name, std::optional<Precision>& target, std::string help);

}  // namespace gloam
