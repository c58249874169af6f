#include "generate/decoder.h"

#include <algorithm>

#include "base/error.h"

namespace gloam {

void Decoder::run(std::span<const Chunk> chunks, Watcher& watcher, const Tracer& tracer) {
  batch_.clear();
  for (const Chunk& chunk : chunks)
    batch_.push_back({{Feed(chunk.tokens.subspan(chunk.cache->length())), audio_for(chunk)}});
  if (embedding_ != nullptr) embedding_->run(batch_, watcher, tracer);
  for (Index i = 0; i < std::ssize(chunks); ++i) {
    Sequence& sequence = batch_[i];
    if (embedding_ != nullptr) sequence.inputs = {embedding_->pass_on(i)};
    sequence.cache = chunks[i].cache;
    sequence.chosen_rows = chunks[i].logit_rows;
  }
  decoder_.run(batch_, watcher, tracer);
}

Feed Decoder::audio_for(const Chunk& chunk) const {
  const Index start = chunk.cache->length();
  if (embedding_ == nullptr) return start == 0 ? Feed(*chunk.audio) : Feed();
  const Index wanted = std::ranges::count(chunk.tokens.subspan(start), tokens_.audio_placeholder);
  if (wanted == 0) return {};
  const Index used = std::ranges::count(chunk.tokens.first(start), tokens_.audio_placeholder);
  if (used + wanted > chunk.audio->rows) fail("there are more placeholders than the {} audio rows", chunk.audio->rows);
  return Feed(*chunk.audio).slice(used, wanted);
}

}  // namespace gloam
