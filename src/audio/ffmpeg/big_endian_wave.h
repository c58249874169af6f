// RIFX, the big-endian form of WAV. FFmpeg refuses most such files, so they are described to it as raw samples.
#pragma once

#include <optional>
#include <string>

#include "base/types.h"

struct AVIOContext;

namespace gloam {

struct RawSamples {
  std::string demuxer;  // Such as "s16be".
  Index rate = 0;
  Index channels = 0;
};

// If the input is RIFX, reads up to its first sample. Otherwise, leaves it at its start.
std::optional<RawSamples> read_big_endian_wave_header(AVIOContext* input);

}  // namespace gloam
