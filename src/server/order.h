// A request's work, as its own thread sees it: from its place in a queue to its reply.
#pragma once

#include "server/http.h"
#include "server/work/worker.h"
#include "text/tools.h"

namespace gloam::server {

// Dropping the last copy cancels the work, and frees its place.
class Order {
 public:
  // Throws 429 if the worker has no place, which is known before the request's body is read.
  explicit Order(Worker& worker);

  // For what runs on the request's own thread before the work is submitted.
  Channel& channel() const { return *state_->channel; }

  void submit(Work work) const;

  // Each throws if the work fails before anything has been sent, or if the client leaves.
  Reply whole_reply(const Call& call, std::string type) const;
  Reply streamed_reply(const Call& call, std::string type) const;
  // A later failure is an event of type `failure_type`.
  Reply event_reply(const Call& call, const std::string& failure_type = "error") const;

 private:
  struct State {
    ~State() { channel->abandon(); }

    Worker& worker;
    std::shared_ptr<void> place;
    std::shared_ptr<Channel> channel = std::make_shared<Channel>();
  };

  Reply begin_reply(const Call& call, std::string type) const;
  // Throws the work's failure, after all that came before it. False if the client is gone.
  bool pass_on(const Outlet& outlet, std::string_view heartbeat) const;

  std::shared_ptr<State> state_;
};

// Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const ToolJson& value);

// A server-sent event.
std::string event(const ToolJson& data);

}  // namespace gloam::server
