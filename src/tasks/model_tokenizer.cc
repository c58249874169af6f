#include "tasks/model_tokenizer.h"

#include "weights/gguf/tokenizer.h"

namespace gloam {

Tokenizer read_tokenizer(const OpenModel& model) {
  if (const Json settings = model.gguf_settings())
    return {gguf_tokenizer(settings, model.path()), settings["tokenizer.ggml.merges"]};
  const fs::path& ranks = model.facts().rank_tokenizer;
  return ranks.empty() ? Tokenizer::read(model.path()) : Tokenizer::read_ranks(model.path() / ranks);
}

}  // namespace gloam
