// One request to the language model, in whichever protocol it came, and the writer of its reply.
#pragma once

#include "server/job_handle.h"
#include "server/parameters.h"
#include "tasks/chat/request.h"

namespace gloam::server {

struct Usage {
  Index prompt_tokens = 0;
  Index cached_tokens = 0;
  Index answer_tokens = 0;  // Of all the choices.
  Index reasoning_tokens = 0;
};

// Its own functions are called on the worker's thread.
class ReplyWriter : public EventStream {
 public:
  virtual AnswerSink sink(Index choice) = 0;
  virtual void end_choice(Index choice, const Ending& ending) = 0;
  // After the last choice has ended.
  virtual void finish(const Usage& usage) = 0;
};

struct Exchange {
  ChatRequest request;
  Index choices = 1;
  bool streams = false;
  std::shared_ptr<ReplyWriter> writer;
};

// What a protocol needs to read a request. All of it outlives the exchange.
struct Served {
  const ChatModel& model;
  const std::string& name;
  Index context;
  Channel& channel;
};

// Each throws PromptTooLong unless the prompt leaves room in the context.
Exchange read_chat_completion(std::string_view body, const Served& served);
Exchange read_text_completion(std::string_view body, const Served& served);
Exchange read_response(std::string_view body, const Served& served);
Exchange read_message(std::string_view body, const Served& served);

}  // namespace gloam::server
