// A chat template, and what trying it out shows: how it writes tool calls, how it reasons, and what ends a turn.
#pragma once

#include "text/chat/reply_syntax.h"
#include "text/jinja/template.h"
#include "text/tokenizer.h"

namespace gloam {

struct SpecialTokens {
  std::string bos;
  std::string eos;
};

// Any number of threads may use one.
class ChatFormat {
 public:
  // Throws jinja::TemplateError unless the template can render a plain question.
  ChatFormat(std::string_view source, SpecialTokens tokens);

  // The conversation, up to the point where the assistant speaks.
  jinja::Text render(std::span<const Message> messages, const ChatSettings& settings) const;

  const CallSyntax& calls() const { return own_calls_ != nullptr ? *own_calls_ : call_syntaxes().front(); }
  bool has_own_calls() const { return own_calls_ != nullptr; }
  bool reasons() const { return reasons_; }
  // The level that the template takes for this one, if it would otherwise take the highest.
  Effort nearest(Effort effort) const;

  // The control tokens that follow an answer, and a call.
  Tokens ends_of_turn(const Tokenizer& tokenizer) const;

 private:
  jinja::Text run(const std::vector<Message>& messages, const ChatSettings& settings, const CallSyntax* syntax) const;
  // Empty if the template refuses.
  jinja::Text trial(const std::vector<Message>& messages, const ChatSettings& settings,
                    const CallSyntax* syntax = nullptr) const;
  const CallSyntax* find_own_calls() const;

  jinja::Template template_;
  SpecialTokens tokens_;
  const CallSyntax* own_calls_ = nullptr;
  bool reasons_;
  std::array<bool, 3> is_as_highest_{};  // For each effort below that.
};

// Only characters that the template wrote can spell a control token.
Tokens encode_prompt(jinja::TextView prompt, const Tokenizer& tokenizer);

}  // namespace gloam
