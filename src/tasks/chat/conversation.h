// A conversation with a language model.
#pragma once

#include <optional>

#include "tasks/chat/answer.h"
#include "tasks/engine.h"

namespace gloam {

struct ChatOptions {
  std::string system;       // Empty for the format's own.
  std::string chat_format;  // Empty for the checkpoint's own.
  ChatSettings settings;
  Index max_tokens = std::numeric_limits<int>::max();
  SamplingChoices sampling;
};

// What an answer cost.
struct TurnReport {
  Index prompt_tokens = 0;
  Index reused_tokens = 0;
  double prompt_seconds = 0;
  Index answer_tokens = 0;
  double answer_seconds = 0;
  Index drafted = 0;
  Index accepted = 0;
  cpu::ExpertTraffic answer_traffic;
};

class Conversation {
 public:
  Conversation(const OpenModel& model, const EngineOptions& engine_options, const ChatOptions& options,
               Watcher& watcher);

  // The last answer's. If there are any, what comes next is a result for each, and not a question.
  std::span<const ToolCall> open_calls() const {
    return messages_.empty() ? std::span<const ToolCall>() : messages_.back().tool_calls;
  }

  // Streams the answer, and computes only what earlier turns have not. If it is cancelled once the answer has begun,
  // the conversation keeps the turn so far; otherwise, and if it fails, the conversation is as it was.
  TurnReport ask(std::span<const std::string> texts, const ReplySink& sink, Watcher& watcher);

 private:
  TurnReport generate(Tokens prompt, Answer& answer, Watcher& watcher);

  ChatModel model_;
  ChatSettings settings_;
  Sampling sampling_;
  Index max_tokens_;
  Engine engine_;
  std::vector<Message> messages_;
  Prefix prefix_;
};

}  // namespace gloam
