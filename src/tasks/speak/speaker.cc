#include "tasks/speak/speaker.h"

#include <algorithm>

#include "models/glm_tts/glm_tts.h"
#include "tasks/model_tokenizer.h"

namespace gloam {

Speaker::Speaker(LoadedModel& model, Watcher& watcher)
    : facts(model.facts().speech),
      tokenizer(read_tokenizer(model.model())),
      llama(model.compile(tts::kLlamaGraph, watcher)),
      decoder(nullptr, *llama, model.facts().tokens, model.facts().context),
      scheduler(decoder, {.sequences = std::numeric_limits<Index>::max()}),
      flow(model, watcher),
      vocoder(model, watcher) {}

// Spelling out leaves no angle bracket but those of pinyin, so no other control token can be made here.
Tokens Speaker::encode(std::string_view spoken) const {
  static const Pattern kPhoneme(R"(<\|[A-Z]++[1-5]?\|>)");
  std::vector<std::string_view> parts;
  kPhoneme.split(spoken, parts);
  Tokens tokens;
  for (const std::string_view part : parts) {
    std::ranges::copy(kPhoneme.occurs_in(part) ? Tokens{tokenizer.require(part)} : tokenizer.encode(part),
                      std::back_inserter(tokens));
  }
  return tokens;
}

}  // namespace gloam
