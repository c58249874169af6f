// Checkpoints whose weights are made up as they are read.
#pragma once

#include "weights/checkpoint.h"

namespace gloam::cuda {

// With the tensors that the config calls for.
Checkpoint invented_model(std::string_view config);

// GLM-TTS has no configs for these two. The published widths are 768 and 512.
Checkpoint invented_flow(Index width, Index layers);
Checkpoint invented_vocoder(Index width);

}  // namespace gloam::cuda
