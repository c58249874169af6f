// From messages and options to what the model is asked. Every front end's chat passes through here.
#pragma once

#include "tasks/chat/answer.h"

namespace gloam {

class PromptTooLong : public Error {
 public:
  PromptTooLong(const std::string& message, Index least_tokens) : Error(message), least_tokens(least_tokens) {}

  Index least_tokens;
};

struct ChatRequest {
  Tokens prompt;
  AnswerOptions answer;
};

// Throws for options that the model cannot honour. It lets a caller refuse them before the weights are loaded.
void check_chat_options(const ChatModel& model, const ChatOptions& options);

// The prompt and its answer together have at most `context` tokens. It warns of options that it can only come near.
ChatRequest assemble_chat(const ChatModel& model, std::span<const Message> messages, const ChatOptions& options,
                          Index context, Watcher& watcher);

// A text or token ids to be continued, with no chat format. Control tokens in the text are read as such.
ChatRequest assemble_completion(const ChatModel& model, std::string_view text, const CompletionOptions& options,
                                Index context);
ChatRequest assemble_completion(const ChatModel& model, Tokens prompt, const CompletionOptions& options, Index context);

}  // namespace gloam
