// A conversation with a language model, and what has been said in it.
#pragma once

#include "tasks/chat/chatter.h"

namespace gloam {

struct ChatOptions {
  std::string system;       // Empty for the format's own.
  std::string chat_format;  // Empty for the checkpoint's own.
  ReplyOptions reply;
};

class Conversation {
 public:
  Conversation(const OpenModel& model, const EngineOptions& engine_options, const ChatOptions& options,
               Watcher& watcher);

  // The last answer's. If there are any, what comes next is a result for each, and not a question.
  std::span<const ToolCall> open_calls() const {
    return messages_.empty() ? std::span<const ToolCall>() : messages_.back().tool_calls;
  }

  // If it is cancelled once the answer has begun, the conversation keeps the turn so far; otherwise, and if it fails,
  // the conversation is as it was.
  TurnReport ask(std::span<const std::string> texts, const ReplySink& sink, Watcher& watcher);

 private:
  ChatModel model_;
  ReplyOptions options_;
  Chatter chatter_;
  std::vector<Message> messages_;
};

}  // namespace gloam
