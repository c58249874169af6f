#include "text/prompt.h"

namespace gloam {

Prompt& Prompt::control(std::string_view spelling) {
  parts_.push_back({std::string(spelling), true});
  return *this;
}

Prompt& Prompt::text(std::string_view text) {
  if (parts_.empty() || parts_.back().is_control) parts_.push_back({"", false});
  parts_.back().spelling += text;
  return *this;
}

Tokens Prompt::encode(const Tokenizer& tokenizer) const {
  Tokens tokens;
  for (const Part& part : parts_) {
    const Tokens more = part.is_control ? Tokens{tokenizer.require(part.spelling)} : tokenizer.encode(part.spelling);
    tokens.insert(tokens.end(), more.begin(), more.end());
  }
  return tokens;
}

}  // namespace gloam
