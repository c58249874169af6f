// The language model's endpoints.
#pragma once

#include "server/chat/exchange.h"
#include "server/settings.h"
#include "tasks/chat/prompt_cache.h"

namespace gloam::server {

class ChatService {
 public:
  ChatService(ServerState& server, Watcher& watcher);

  using Protocol = Exchange (*)(std::string_view body, const Served& served);

  // `prompt_key` is the protocol's parameter that holds the prompt.
  HttpResponse answer(HttpRequest& http, Protocol read, const char* prompt_key);
  // Of a request to /v1/messages.
  HttpResponse count_tokens(HttpRequest& http);

  // For a caller that assembles its own request, and reads its writer's output from the handle.
  Served served(const JobHandle& handle) const { return {model_, name_, context_, handle.channel()}; }
  void submit(const JobHandle& handle, Exchange exchange);

  Worker& worker() { return worker_; }
  Index context() const { return context_; }
  bool reasons() const { return model_.reasons(); }

 private:
  class Completion;

  ServerState& server_;
  std::string name_;
  OpenModel opened_;
  ChatModel model_;
  Index context_;
  Engine engine_;
  std::unique_ptr<PromptStore> store_;
  Scheduler scheduler_;
  Worker worker_;
};

}  // namespace gloam::server
