// An answer as Anthropic's message object, or as its events.
#pragma once

#include "server/chat/exchange.h"

namespace gloam::server {

// Anthropic's error object.
ToolJson message_error(const ApiError& error);

class MessageWriter : public ReplyWriter {
 public:
  MessageWriter(Index prompt_tokens, bool streams, const Served& served);

  AnswerSink sink(Index choice) override;
  void end_choice(Index choice, const Ending& ending) override;
  void finish(const Usage& usage) override;
  void keep_alive() override { send({{"type", "ping"}}); }
  std::string failure_event(const ApiError& error) override { return named_event(message_error(error)); }

 private:
  // `kind` is thinking or text.
  void add_text(const std::string& kind, std::string_view text);
  void add_call(const ToolCall& call);
  void open_block(ToolJson block);
  void close_block();
  void send_delta(const ToolJson& delta);
  void send(const ToolJson& data) const {
    if (streams_) channel_.send(named_event(data));
  }

  bool streams_;
  Channel& channel_;
  ToolJson message_;
  std::string open_kind_;  // Empty between blocks.
  bool has_calls_ = false;
};

}  // namespace gloam::server
