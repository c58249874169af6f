// How models write their reasoning and their tool calls.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "text/chat/messages.h"

namespace gloam {

// Where a tokenizer has one of these as a token, the same characters in ordinary tokens are only a quotation. To keep
// the two apart, the token stands in a reply as one byte that UTF-8 never has.
inline constexpr std::array<std::string_view, 9> kReplyTags = {"<think>",      "</think>",     "<tool_call>",
                                                               "</tool_call>", "<arg_key>",    "</arg_key>",
                                                               "<arg_value>",  "</arg_value>", "<|assistant|>"};
inline constexpr int kFirstTagByte = 256 - static_cast<int>(kReplyTags.size());

constexpr char tag_byte(std::size_t index) { return static_cast<char>(kFirstTagByte + index); }

// With each such byte spelled out.
std::string spell_tags(std::string_view reply);

// A call is: opening, before_name, the name, after_name, the arguments, before_closing, closing.
struct CallSyntax {
  std::string_view name;
  std::string opening;  // Without one, a call is known by its name at the start of an answer.
  std::string before_name;
  std::string after_name;
  std::string before_closing;
  std::string closing;
  std::string between_calls;  // With nothing here and no closing, an answer has only one.

  // The arguments are one JSON object, unless they come as pairs. Then a string is bare, and any other value is JSON.
  struct Pairs {
    std::string before_key;
    std::string after_key;
    std::string after_value;
  };
  std::optional<Pairs> pairs;

  // Its template knows a call as a message of its own with `metadata`, and a result as the role `observation`.
  bool uses_metadata = false;

  std::string spell(const ToolCall& call) const;
};

// The first is also the general form, for a template that has no tools.
std::span<const CallSyntax> call_syntaxes();

// One model's, with its tags as bytes.
struct ReplySyntax {
  // `has_token` says which of kReplyTags are tokens.
  ReplySyntax(const CallSyntax& syntax, bool reasons, const std::array<bool, kReplyTags.size()>& has_token);

  std::string think;  // Both are empty for a model that does not reason.
  std::string end_think;
  CallSyntax calls;
};

}  // namespace gloam
