#include "tasks/transcribe/options.h"

namespace gloam {

Options options_of(TranscribeOptions& options) {
  using namespace option;
  const auto set_language = [&options](const Json& value) {
    const std::string name = value.string();
    options.language = name.empty() || name == "auto" ? nullptr : &language_named(name);
  };
  return {
      {"language", Option::Kind::kText, "Code or English name", set_language, "detect", "L"},
      texts("hot_words", options.hot_words, "Names and terms to favour", Option::Kind::kPhrases)
          .also({"hotwords", "keywords"})
          .flagged("hotwords"),
      text("prompt", options.prompt, "For Whisper: text whose words and style to follow"),
      number("temperature", options.temperature, 0, 1, "0 is greedy"),
      seed(options.seed, "Makes a temperature above 0 repeatable"),
      integer("max_tokens", options.max_tokens, 1, kMostTokens, "For each piece").by_default("by its length"),
  };
}

}  // namespace gloam
