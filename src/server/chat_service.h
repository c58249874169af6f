// The language model's endpoints.
#pragma once

#include "server/chat_request.h"
#include "server/job_handle.h"
#include "server/settings.h"
#include "tasks/engine.h"

namespace gloam::server {

class ChatService {
 public:
  ChatService(ServerState& server, Watcher& watcher);

  HttpResponse chat(HttpRequest& http);
  HttpResponse complete(HttpRequest& http);

  Worker& worker() { return worker_; }
  Index context() const { return context_; }
  bool reasons() const { return !model_.tags().empty(); }

 private:
  class Completion;

  HttpResponse answer(const HttpRequest& http, const JobHandle& handle, CompletionRequest request);

  ServerState& server_;
  std::string name_;
  OpenModel opened_;
  ChatModel model_;
  Index context_;
  Engine engine_;
  Scheduler scheduler_;
  Worker worker_;
};

}  // namespace gloam::server
