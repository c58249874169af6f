#include "tasks/open_model.h"

#include "audio/log_mel.h"
#include "backends/cpu/backend.h"
#include "generate/scheduler.h"
#include "tasks/package/package.h"

namespace gloam {
namespace {

constexpr Index kProcessBytes = 100'000'000;  // Libraries, the tokenizer and audio buffers.

}  // namespace

OpenModel::OpenModel(const fs::path& folder) : folder_(folder) {
  if (is_package(folder)) {
    model_.facts = Package(folder).facts();
  } else {
    model_ = describe_model(checkpoint_.emplace(folder));
  }
}

Index OpenModel::memory_needed(Precision precision, Index sequences) const {
  const Index positions = std::min(facts().context, BatchLimits().prompt_rows);
  Index bytes = kProcessBytes;
  for (const Graph* graph : model_.graphs()) {
    const bool is_encoder = model_.encoder && graph == &*model_.encoder;
    const Index audio_rows = model_.encoder ? kWindowFrames / facts().frames_per_audio_row : 0;
    const cpu::MemoryNeed need =
        cpu::memory_need(*graph, precision, {is_encoder ? kWindowFrames : positions, audio_rows});
    bytes += need.weights + need.working + sequences * (need.cache_per_sequence + positions * need.cache_per_position);
  }
  return bytes;
}

}  // namespace gloam
