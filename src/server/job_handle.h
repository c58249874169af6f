// A request's work, as its own thread sees it: from its slot in a queue to its response.
#pragma once

#include "server/http.h"
#include "server/work/worker.h"
#include "text/tools.h"

namespace gloam::server {

// What a protocol sends apart from its work's own events. Both are called on the request's thread.
class EventStream {
 public:
  virtual ~EventStream() = default;

  // After a long silence. It sends through the channel.
  virtual void keep_alive() = 0;
  virtual std::string failure_event(const ApiError& error) = 0;
};

inline constexpr int kClientClosedRequest = 499;  // As nginx logs it.

// What is being thrown, as a client should see it. On a request's own thread, an Error comes from what it sent.
ApiError current_failure();

// Dropping the last copy cancels the work, and frees its slot.
class JobHandle {
 public:
  // Throws 429 if the worker has no slot, which is known before the request's body is read.
  explicit JobHandle(Worker& worker);

  // For what runs on the request's own thread before the work is submitted.
  Channel& channel() const { return *state_->channel; }

  void submit(Work work) const;

  // What the work has sent, waiting at most so long for it. Throws the work's failure.
  Channel::Update receive(std::chrono::milliseconds time = {}) const;
  // Hands on all that the work sends, and then throws any failure. False if the client is gone.
  bool forward(const ResponseWriter& writer, EventStream* events = nullptr) const;

  // Each throws if the work fails before anything has been sent, or if the client leaves.
  HttpResponse full_response(const HttpRequest& http, std::string type) const;
  HttpResponse streamed_response(const HttpRequest& http, std::string type) const;
  // A later failure is an event of type `failure_type`.
  HttpResponse sse_response(const HttpRequest& http, const std::string& failure_type = "error") const;
  HttpResponse sse_response(const HttpRequest& http, std::shared_ptr<EventStream> events) const;

 private:
  struct State {
    ~State() { channel->cancel(); }

    Worker& worker;
    std::shared_ptr<void> slot;
    std::shared_ptr<Channel> channel = std::make_shared<Channel>();
  };

  HttpResponse begin_response(const HttpRequest& http, std::string type) const;

  std::shared_ptr<State> state_;
};

// Bytes that are not UTF-8 become U+FFFD.
std::string json_text(const ToolJson& value);

// A server-sent event.
std::string event(const ToolJson& data);
// The same, named for its `type`.
std::string named_event(const ToolJson& data);

// The prefix, and then random digits.
std::string new_id(std::string_view prefix);

}  // namespace gloam::server
