// Models that a repository holds as a whole: a transformers checkpoint, an int4 container, or a model in parts.
#pragma once

#include "weights/hub/repository.h"

namespace gloam {

// Returns the snapshot's folder.
fs::path fetch_checkpoint(Repository& repository, Watcher& watcher);

}  // namespace gloam
