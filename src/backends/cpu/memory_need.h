// Backend::memory_need, for the cpu back end's plans and layouts.
#pragma once

#include "backends/backend.h"

namespace gloam::cpu {

MemoryNeed memory_need(std::span<const GraphRun> runs);

}  // namespace gloam::cpu
