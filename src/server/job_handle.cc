#include "server/job_handle.h"

#include <random>

#include "base/json.h"
#include "tasks/option.h"
#include "text/unicode.h"

namespace gloam::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval{50};
constexpr std::chrono::seconds kHeartbeatTime{5};  // So that a proxy does not take a long prefill for a dead server.

// What a worker throws is the client's fault only if it says so.
[[noreturn]] void rethrow_for_client(const std::exception_ptr& failure) try {
  std::rethrow_exception(failure);
} catch (const ApiError&) {
  throw;
} catch (const UsageError& error) {
  throw ApiError(400, error.what());
} catch (const std::exception& error) {
  throw ApiError(500, error.what());
}

void add_warnings(Channel& channel, HttpResponse& response) {
  for (const std::string& warning : channel.warnings())
    response.headers.emplace(
        "Gloam-Warning",
        ToolJson(on_one_line(repair_utf8(warning.substr(0, 300)))).dump(-1, ' ', /*ensure_ascii=*/true));
}

class PlainEvents : public EventStream {
 public:
  PlainEvents(Channel& channel, std::string failure_type) : channel_(channel), failure_type_(std::move(failure_type)) {}

  void keep_alive() override { channel_.send(":\n\n"); }
  std::string failure_event(const ApiError& error) override {
    return fmt::format("data: {{\"type\":\"{}\",\"error\":{}}}\n\n", failure_type_, error.json());
  }

 private:
  Channel& channel_;
  std::string failure_type_;
};

}  // namespace

ApiError current_failure() try { throw; } catch (const ApiError& error) {
  return error;
} catch (const JsonError& error) {
  return {400, error.what(), error.key};
} catch (const OptionError& error) {
  return {400, error.what(), error.key};
} catch (const Error& error) {
  return {400, error.what()};
} catch (const Cancelled&) {
  return {kClientClosedRequest, "the client left"};
} catch (const std::exception& error) {
  return {500, error.what()};
}

JobHandle::JobHandle(Worker& worker) : state_(std::make_shared<State>(worker, worker.reserve())) {
  if (!state_->slot) throw ApiError(429, "the server's queue is full; try again shortly", "", "rate_limit_exceeded");
}

void JobHandle::submit(Work work) const { state_->worker.submit(state_->channel, std::move(work)); }

Channel::Update JobHandle::receive(std::chrono::milliseconds time) const {
  Channel::Update update = channel().receive(time);
  if (update.failure) rethrow_for_client(update.failure);
  return update;
}

HttpResponse JobHandle::full_response(const HttpRequest& http, std::string type) const {
  HttpResponse response{.type = std::move(type)};
  const auto keep = [&](std::string_view bytes) {
    response.body += bytes;
    return true;
  };
  if (!forward({keep, [&] { return http.client_disconnected(); }}, nullptr)) throw Cancelled();
  add_warnings(channel(), response);
  return response;
}

HttpResponse JobHandle::begin_response(const HttpRequest& http, std::string type) const {
  while (!channel().wait_until_open(kPollInterval)) {
    if (http.client_disconnected()) throw Cancelled();
  }
  if (const std::exception_ptr failure = channel().refusal()) rethrow_for_client(failure);
  HttpResponse response{.type = std::move(type), .headers = {{"X-Accel-Buffering", "no"}}};
  add_warnings(channel(), response);
  return response;
}

HttpResponse JobHandle::streamed_response(const HttpRequest& http, std::string type) const {
  HttpResponse response = begin_response(http, std::move(type));
  response.stream = [handle = *this](const ResponseWriter& writer) { return handle.forward(writer, nullptr); };
  return response;
}

HttpResponse JobHandle::sse_response(const HttpRequest& http, const std::string& failure_type) const {
  return sse_response(http, std::make_shared<PlainEvents>(channel(), failure_type));
}

HttpResponse JobHandle::sse_response(const HttpRequest& http, std::shared_ptr<EventStream> events) const {
  HttpResponse response = begin_response(http, "text/event-stream");
  response.stream = [handle = *this, events = std::move(events)](const ResponseWriter& writer) {
    try {
      return handle.forward(writer, events.get());
    } catch (const ApiError& error) {
      writer.write(events->failure_event(error));
      if (error.status >= 500) throw;
      return true;
    }
  };
  return response;
}

bool JobHandle::forward(const ResponseWriter& writer, EventStream* events) const {
  for (auto last_write = Clock::now(); !writer.client_disconnected();) {
    const Channel::Update update = channel().receive(kPollInterval);
    if (update.bytes.empty() && events != nullptr && Clock::now() - last_write > kHeartbeatTime) events->keep_alive();
    if (!update.bytes.empty()) last_write = Clock::now();
    if (!writer.write(update.bytes)) break;
    if (update.failure) rethrow_for_client(update.failure);
    if (update.closed) return true;
  }
  return false;
}

std::string json_text(const ToolJson& value) { return value.dump(-1, ' ', false, ToolJson::error_handler_t::replace); }

std::string event(const ToolJson& data) { return fmt::format("data: {}\n\n", json_text(data)); }

std::string named_event(const ToolJson& data) {
  return fmt::format("event: {}\n{}", data["type"].get<std::string>(), event(data));
}

std::string new_id(std::string_view prefix) {
  std::random_device random;
  return fmt::format("{}{:08x}{:08x}{:08x}", prefix, random(), random(), random());
}

}  // namespace gloam::server
