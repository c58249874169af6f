// Sorts what a model writes into reasoning, answer and tool calls, as it arrives.
#pragma once

#include <array>
#include <functional>

#include "text/messages.h"
#include "text/unicode.h"

namespace gloam {

// Each is a token of its own. The same characters in ordinary tokens, as a model would quote them, are text.
inline constexpr std::array<std::string_view, 8> kReplyTags = {
    "<think>", "</think>", "<tool_call>", "</tool_call>", "<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"};

// Texts come in whole characters.
struct ReplySink {
  std::function<void(std::string_view)> on_reasoning = [](std::string_view) {};
  std::function<void(std::string_view)> on_content = [](std::string_view) {};
  std::function<void(const ToolCall&)> on_tool_call = [](const ToolCall&) {};
};

// The result does not depend on where the text was split.
class ReplyParser {
 public:
  // `tools` is as in ChatSettings.
  ReplyParser(bool starts_in_reasoning, std::string tools, ReplySink sink);

  void add_text(std::string_view bytes);
  void add_tag(std::string_view tag);
  // A call that was never closed, or is malformed, becomes content, so that nothing is lost.
  void finish();

  // All that has been handed to the sink.
  const Message& message() const { return message_; }

 private:
  enum class Place : std::uint8_t { kReasoning, kContent, kName, kKey, kAfterKey, kValue, kAfterValue };

  void take(const std::string& text);
  void close_call();
  void abandon_call();

  std::string tools_;
  ReplySink sink_;
  Place place_;
  Utf8Stream stream_;
  bool skips_space_;  // The white space that parts an answer from its reasoning is not part of it.
  std::string call_text_;
  std::vector<std::string> call_parts_;  // The name, then each key and value.
  Message message_{"assistant"};
};

}  // namespace gloam
