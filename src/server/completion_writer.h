// An answer as OpenAI's completion object, or as its chunks.
#pragma once

#include "server/chat_request.h"
#include "server/work/channel.h"
#include "text/tools.h"

namespace gloam::server {

class CompletionWriter {
 public:
  // All must outlive it.
  CompletionWriter(const CompletionRequest& request, const std::string& model_name, const Tokenizer& tokenizer,
                   Channel& channel);
  CompletionWriter(const CompletionWriter&) = delete;
  CompletionWriter& operator=(const CompletionWriter&) = delete;

  AnswerSink sink();
  // Closes the channel.
  void finish(const Generation& generation, bool is_whole);

 private:
  void add_text(const char* key, std::string_view text);
  void add_call(const ToolCall& call);
  void add_logprobs(std::span<const TokenOdds> logprobs);

  // With the odds that have not been sent yet. `said` is a chat's message or delta.
  ToolJson choice(const ToolJson& said, const ToolJson& finish_reason);
  ToolJson envelope(std::vector<ToolJson> choices) const;

  const CompletionRequest& request_;
  const Tokenizer& tokenizer_;
  Channel& channel_;
  ToolJson head_;
  ToolJson message_ = {{"role", "assistant"}, {"content", nullptr}};  // Unless it is streamed.
  Index calls_ = 0;
  ToolJson logprobs_;
  Index characters_ = 0;  // Of the prompt and the tokens so far.
};

}  // namespace gloam::server
