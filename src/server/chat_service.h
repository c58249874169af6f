// The language model's routes.
#pragma once

#include "server/chat_request.h"
#include "server/order.h"
#include "server/settings.h"
#include "tasks/engine.h"

namespace gloam::server {

class ChatService {
 public:
  ChatService(Shared& shared, Watcher& watcher);

  Reply chat(Call& call);
  Reply complete(Call& call);

  Worker& worker() { return worker_; }
  Index context() const { return context_; }
  bool reasons() const { return !model_.tags().empty(); }

 private:
  class Completion;

  Reply answer(const Call& call, const Order& order, CompletionRequest request);

  Shared& shared_;
  std::string name_;
  OpenModel opened_;
  ChatModel model_;
  Index context_;
  Engine engine_;
  Scheduler scheduler_;
  Worker worker_;
};

}  // namespace gloam::server
