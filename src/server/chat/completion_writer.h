// An answer as OpenAI's completion object, or as its chunks.
#pragma once

#include "server/chat/exchange.h"

namespace gloam::server {

struct CompletionForm {
  bool is_chat = false;
  bool streams = false;
  bool streams_usage = false;
  Index choices = 1;
};

class CompletionWriter : public ReplyWriter {
 public:
  CompletionWriter(CompletionForm form, const Tokens& prompt, const Served& served);

  AnswerSink sink(Index index) override;
  void end_choice(Index index, const Ending& ending) override;
  void finish(const Usage& usage) override;
  void keep_alive() override { channel_.send(":\n\n"); }
  std::string failure_event(const ApiError& error) override;

 private:
  struct Choice {
    Index index;
    Index characters;                                                  // Of the prompt and the tokens so far.
    ToolJson message = {{"role", "assistant"}, {"content", nullptr}};  // Unless it is streamed.
    Index calls = 0;
    ToolJson logprobs;  // That have not been sent yet.
    ToolJson finish_reason;
  };

  void add_text(Choice& choice, const char* key, std::string_view text);
  void add_call(Choice& choice, const ToolCall& call);
  void add_logprobs(Choice& choice, std::span<const TokenOdds> logprobs);

  // `said` is a chat's message or delta.
  ToolJson described(Choice& choice, const ToolJson& said) const;
  ToolJson envelope(std::vector<ToolJson> choices) const;
  void send_delta(Choice& choice, const ToolJson& delta) { channel_.send(event(envelope({described(choice, delta)}))); }

  CompletionForm form_;
  const Tokenizer& tokenizer_;
  Channel& channel_;
  ToolJson head_;
  std::vector<Choice> choices_;
};

}  // namespace gloam::server
