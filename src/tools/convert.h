// A GLM-5 checkpoint as a Colibri container: int4 in groups of 64, which is a quarter of the reading for each token.
#pragma once

#include "runtime/model_source.h"

namespace gloam {

// Goes shard by shard, and on from where an earlier attempt stopped. The folder gets its config.json last, so an
// unfinished one does not load. Shards that have to be downloaded are not kept.
void convert_to_container(ModelSource source, const fs::path& destination, int threads, Watcher& watcher);

}  // namespace gloam
