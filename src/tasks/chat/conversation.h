// A conversation with a language model, and what has been said in it.
#pragma once

#include "tasks/chat/chatter.h"
#include "tasks/load_options.h"

namespace gloam {

class Conversation {
 public:
  // An empty `system` message is the format's own.
  Conversation(const OpenModel& model, const LoadOptions& load, const std::string& system, const ChatOptions& options,
               Watcher& watcher);

  const std::vector<Message>& messages() const { return messages_; }
  void set_system(const std::string& system);
  // Forgets all but the system message.
  void clear();

  // The last answer's. If there are any, what comes next is a result for each, and not a question.
  std::span<const ToolCall> open_calls() const {
    return messages_.empty() ? std::span<const ToolCall>() : messages_.back().tool_calls;
  }

  // If it is cancelled once the answer has begun, the conversation keeps the turn so far; otherwise, and if it fails,
  // the conversation is as it was.
  TurnReport ask(std::span<const std::string> texts, const ReplySink& sink, Watcher& watcher);

 private:
  ChatModel model_;
  ChatOptions options_;
  Chatter chatter_;
  std::vector<Message> messages_;
};

}  // namespace gloam
