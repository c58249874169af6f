#include "server/order.h"

#include "text/unicode.h"

namespace gloam::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kWatchTime{50};
constexpr std::chrono::seconds kHeartbeatTime{10};  // So that a proxy does not take a long prefill for a dead server.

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

void add_warnings(Channel& channel, Reply& reply) {
  for (const std::string& warning : channel.warnings())
    reply.headers.emplace(
        "Gloam-Warning",
        ToolJson(on_one_line(repair_utf8(warning.substr(0, 300)))).dump(-1, ' ', /*ensure_ascii=*/true));
}

}  // namespace

Order::Order(Worker& worker) : state_(std::make_shared<State>(worker, worker.reserve())) {
  if (!state_->place) throw ApiError(429, "the server's queue is full; try again shortly", "", "rate_limit_exceeded");
}

void Order::submit(Work work) const { state_->worker.submit(state_->channel, std::move(work)); }

Reply Order::whole_reply(const Call& call, std::string type) const {
  Reply reply{.type = std::move(type)};
  const auto keep = [&](std::string_view bytes) {
    reply.body += bytes;
    return true;
  };
  if (!pass_on({keep, [&] { return call.client_left(); }}, "")) throw Cancelled();
  add_warnings(channel(), reply);
  return reply;
}

Reply Order::begin_reply(const Call& call, std::string type) const {
  while (!channel().wait_until_open(kWatchTime)) {
    if (call.client_left()) throw Cancelled();
  }
  if (const std::exception_ptr failure = channel().refusal()) rethrow_for_client(failure);
  Reply reply{.type = std::move(type), .headers = {{"X-Accel-Buffering", "no"}}};
  add_warnings(channel(), reply);
  return reply;
}

Reply Order::streamed_reply(const Call& call, std::string type) const {
  Reply reply = begin_reply(call, std::move(type));
  reply.stream = [order = *this](const Outlet& outlet) { return order.pass_on(outlet, ""); };
  return reply;
}

Reply Order::event_reply(const Call& call, const std::string& failure_type) const {
  Reply reply = begin_reply(call, "text/event-stream");
  reply.stream = [order = *this, failure_type](const Outlet& outlet) {
    try {
      return order.pass_on(outlet, ":\n\n");
    } catch (const ApiError& error) {
      outlet.write(fmt::format("data: {{\"type\":\"{}\",\"error\":{}}}\n\n", failure_type, error.json()));
      if (error.status >= 500) throw;
      return true;
    }
  };
  return reply;
}

bool Order::pass_on(const Outlet& outlet, std::string_view heartbeat) const {
  for (auto last_write = Clock::now(); !outlet.client_left();) {
    Channel::News news = channel().receive(kWatchTime);
    if (news.bytes.empty() && Clock::now() - last_write > kHeartbeatTime) news.bytes = heartbeat;
    if (!news.bytes.empty()) last_write = Clock::now();
    if (!outlet.write(news.bytes)) break;
    if (news.failure) rethrow_for_client(news.failure);
    if (news.closed) return true;
  }
  return false;
}

std::string json_text(const ToolJson& value) { return value.dump(-1, ' ', false, ToolJson::error_handler_t::replace); }

std::string event(const ToolJson& data) { return fmt::format("data: {}\n\n", json_text(data)); }

}  // namespace gloam::server
