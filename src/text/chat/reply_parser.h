// Sorts what a model writes into reasoning, answer and tool calls, as it arrives.
#pragma once

#include <functional>

#include "text/chat/reply_syntax.h"
#include "text/tools.h"
#include "text/unicode.h"

namespace gloam {

// Texts come in whole characters.
struct ReplySink {
  std::function<void(std::string_view)> on_reasoning = [](std::string_view) {};
  std::function<void(std::string_view)> on_content = [](std::string_view) {};
  std::function<void(const ToolCall&)> on_tool_call = [](const ToolCall&) {};
};

// What the prompt leaves open.
struct ReplyShape {
  enum class Reasoning : std::uint8_t { kNone, kMayBegin, kHasBegun };

  Reasoning reasoning = Reasoning::kNone;
  bool may_call = false;
  bool skips_space = false;  // At the start, even if there can be neither reasoning nor calls.
  std::string tools;         // As in ChatSettings.
};

// The result does not depend on where the text was split.
class ReplyParser {
 public:
  // The syntax must outlive it.
  ReplyParser(const ReplySyntax& syntax, const ReplyShape& shape, ReplySink sink);

  void add_text(std::string_view bytes);
  // The token for kReplyTags[index].
  void add_tag(std::size_t index);
  // A call that was never closed, or is malformed, becomes content, so that nothing is lost.
  void finish();

  bool is_reasoning() const { return place_ == Place::kReasoning; }
  // All that has been handed to the sink.
  const Message& message() const { return message_; }

 private:
  enum class Place : std::uint8_t { kStart, kReasoning, kContent, kCall };

  // Each takes what it can from the front of `held_`, and returns true if it has moved to another place.
  bool read_start();
  bool read_reasoning();
  bool read_content();
  bool read_call_text();

  void read();
  // Hands on all up to the mark, and takes that. Without it, hands on all that cannot be its start, and returns false.
  bool pass_until(std::string_view mark, void (ReplyParser::*hand_on)(std::string_view));
  bool close_call(std::size_t end);
  void add_reasoning(std::string_view text);
  void add_content(std::string_view text);

  const ReplySyntax& syntax_;
  ReplyShape shape_;
  ToolJson tools_;
  ReplySink sink_;
  Place place_;
  Utf8Stream stream_;
  std::string held_;
  bool is_finished_ = false;
  bool skips_space_;          // The white space that parts an answer from its reasoning is not part of it.
  std::size_t searched_ = 0;  // For the end of a call.
  int failed_closings_ = 0;
  Message message_{"assistant"};
};

}  // namespace gloam
