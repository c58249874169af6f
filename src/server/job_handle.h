// A request's work, as its own thread sees it: from its slot in a queue to its response.
#pragma once

#include "server/http.h"
#include "server/work/worker.h"
#include "text/tools.h"

namespace gloam::server {

// Dropping the last copy cancels the work, and frees its slot.
class JobHandle {
 public:
  // Throws 429 if the worker has no slot, which is known before the request's body is read.
  explicit JobHandle(Worker& worker);

  // For what runs on the request's own thread before the work is submitted.
  Channel& channel() const { return *state_->channel; }

  void submit(Work work) const;

  // Each throws if the work fails before anything has been sent, or if the client leaves.
  HttpResponse full_response(const HttpRequest& http, std::string type) const;
  HttpResponse streamed_response(const HttpRequest& http, std::string type) const;
  // A later failure is an event of type `failure_type`.
  HttpResponse sse_response(const HttpRequest& http, const std::string& failure_type = "error") const;

 private:
  struct State {
    ~State() { channel->cancel(); }

    Worker& worker;
    std::shared_ptr<void> slot;
    std::shared_ptr<Channel> channel = std::make_shared<Channel>();
  };

  HttpResponse begin_response(const HttpRequest& http, std::string type) const;
  // Throws the work's failure, after all that came before it. False if the client is gone.
  bool forward(const ResponseWriter& writer, std::string_view heartbeat) const;

  std::shared_ptr<State> state_;
};

// Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const ToolJson& value);

// A server-sent event.
std::string event(const ToolJson& data);

}  // namespace gloam::server
