#include "tasks/speak/speech_context.h"

namespace gloam {
namespace {

constexpr Index kMostCodes = 750;  // 30 s, for the held speech and the new together.

}  // namespace

Tokens SpeechContext::prompt_for(const Tokens& text) {
  Index held_text = 0;
  Index held_codes = 0;
  for (const Spoken& spoken : held_) {
    held_text += std::ssize(spoken.text);
    held_codes += std::ssize(spoken.codes);
  }
  const auto expected = static_cast<Index>(static_cast<double>(held_codes) / static_cast<double>(held_text) *
                                           static_cast<double>(text.size()));
  while (held_codes + expected > kMostCodes && held_.size() > 1) {
    held_codes -= std::ssize(held_[1].codes);
    held_.erase(held_.begin() + 1);
  }
  Tokens prompt;
  for (const Spoken& spoken : held_) prompt.insert(prompt.end(), spoken.text.begin(), spoken.text.end());
  prompt.insert(prompt.end(), text.begin(), text.end());
  prompt.push_back(tokens_.begin_audio);
  for (const Spoken& spoken : held_) {
    for (const TokenId code : spoken.codes) prompt.push_back(tokens_.first_code + code);
  }
  return prompt;
}

}  // namespace gloam
