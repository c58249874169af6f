#include "server/server.h"

#include <malloc.h>

#include "server/chat/message_writer.h"
#include "server/routes.h"
#include "server/wyoming.h"

namespace gloam::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kPollInterval{50};
constexpr std::chrono::seconds kTrimTime{1};
constexpr Index kSpareConnections = 128;

class Dispatcher {
 public:
  Dispatcher(ServerState& server, const Router& router, Watcher& watcher)
      : server_(server), router_(router), watcher_(watcher) {}

  HttpResponse dispatch(HttpRequest& request) {
    const auto record = std::make_shared<RequestRecord>(*this);
    HttpResponse response;
    try {
      response = answer(request, *record);
    } catch (...) {
      const ApiError error = record->failed();
      const bool is_anthropics = request.path().starts_with("/v1/messages");
      response = {.body = is_anthropics ? json_text(message_error(error)) : error.response_body(),
                  .status = error.status};
    }
    add_headers(request, response);
    if (response.upgrade)
      response.upgrade = [record, upgrade = std::move(response.upgrade)](SocketPeer::Send send) {
        return upgrade(std::move(send));
      };
    if (!response.stream) return response;
    response.stream = [record, stream = std::move(response.stream)](const ResponseWriter& writer) {
      try {
        if (stream(writer)) return true;
        record->status = kClientClosedRequest;
      } catch (...) {
        record->failed();
      }
      return false;
    };
    return response;
  }

  // Turns new requests away, and waits for the others.
  void close() {
    closing_ = true;
    if (in_flight_ > 0) log(fmt::format("finishing {} requests; Ctrl-C stops at once", in_flight_.load()));
    while (in_flight_ > 0) std::this_thread::sleep_for(kPollInterval);
  }

 private:
  // Lasts until its response has been made or streamed, and then logs it. The log holds nothing that the client wrote.
  struct RequestRecord {
    explicit RequestRecord(Dispatcher& dispatcher) : dispatcher(dispatcher) { ++dispatcher.in_flight_; }
    RequestRecord(const RequestRecord&) = delete;
    RequestRecord& operator=(const RequestRecord&) = delete;
    ~RequestRecord() {
      dispatcher.report(*this);
      --dispatcher.in_flight_;
    }

    ApiError failed() {
      ApiError error = current_failure();
      status = error.status;
      if (status == 500) cause = fmt::format(": {}", error.what());
      return error;
    }

    Dispatcher& dispatcher;
    Clock::time_point start = Clock::now();
    const Endpoint* endpoint = nullptr;
    int status = 200;
    std::string cause;
  };

  HttpResponse answer(HttpRequest& request, RequestRecord& record) const {
    const AccessPolicy& access = server_.settings.access;
    access.check_host_and_origin(request);
    if (request.method() == "OPTIONS") return {.type = "text/plain"};
    std::string id;
    record.endpoint = &router_.find(request, id);
    if (record.endpoint->needs_key) access.check_api_key(request);
    if (closing_) throw ApiError(503, "the server is shutting down");
    return record.endpoint->answer(request, id);
  }

  void add_headers(const HttpRequest& request, HttpResponse& response) const {
    response.headers.insert({{"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-store"}});
    if (response.status == 429 || response.status == 503) response.headers.emplace("Retry-After", "1");
    if (response.status == 401) response.headers.emplace("WWW-Authenticate", "Bearer");
    if (!server_.settings.access.allows_origin(request.header("Origin"))) return;
    response.headers.insert({{"Access-Control-Allow-Origin", request.header("Origin")},
                             {"Access-Control-Allow-Methods", "GET, POST, DELETE"},
                             {"Access-Control-Allow-Headers", "Authorization, *"},
                             {"Access-Control-Expose-Headers", "*"}});
  }

  void report(const RequestRecord& record) {
    const double seconds = std::chrono::duration<double>(Clock::now() - record.start).count();
    const Endpoint* endpoint = record.endpoint;
    const std::string labels = fmt::format(R"(route="{}")", endpoint != nullptr ? endpoint->path : "other");
    server_.metrics.count("gloam_http_requests_total", fmt::format(R"({},status="{}")", labels, record.status));
    if (endpoint != nullptr && endpoint->method == "POST" && record.status == 200)
      server_.metrics.observe_seconds("gloam_request_seconds", labels, seconds);
    if (record.status == 200 && (endpoint == nullptr || endpoint->method == "GET" || endpoint->is_quiet)) return;
    log(fmt::format("{} {} {:.2f} s{}", endpoint != nullptr ? endpoint->method + " " + endpoint->path : "(no route)",
                    record.status, seconds, record.cause));
  }

  void log(const std::string& line) {
    const std::scoped_lock guard(log_mutex_);
    watcher_.note(line);
  }

  ServerState& server_;
  const Router& router_;
  Watcher& watcher_;
  std::mutex log_mutex_;
  std::atomic<Index> in_flight_ = 0;
  std::atomic<bool> closing_ = false;
};

// glibc keeps freed memory for reuse, in a heap for each of many threads, so every heap would stay as large as the
// largest request that it has seen. It can give back all that is free only if there is one heap.
#ifdef __GLIBC__
void use_one_heap() { mallopt(M_ARENA_MAX, 1); }
void return_free_memory() { malloc_trim(0); }
#else
void use_one_heap() {}
void return_free_memory() {}
#endif

void wait_until_cancelled(Watcher& watcher) try {
  for (;; return_free_memory()) {
    for (const auto end = Clock::now() + kTrimTime; Clock::now() < end; std::this_thread::sleep_for(kPollInterval))
      watcher.poll();
  }
} catch (const Cancelled&) {
  return;
}

}  // namespace

void serve(const Settings& settings, Watcher& watcher) {
  use_one_heap();
  const AccessPolicy& access = settings.access;
  HttpServer http(access.host, settings.port);  // First, since a port in use should not wait for the weights.
  ServerState server{settings, device_lock(settings.load.runtime.device)};
  std::optional<WyomingServer> wyoming;
  if (settings.wyoming_port) wyoming.emplace(settings.wyoming_host, static_cast<int>(*settings.wyoming_port));
  Services services(server, watcher);
  const Router router(services);
  Dispatcher dispatcher(server, router, watcher);
  if (!access.is_local() && access.api_key.empty())
    watcher.warn("anyone who can reach this machine can use the server; --api-key prevents that");
  const bool is_ipv6 = access.host.find(':') != std::string::npos;
  const auto stop_wyoming = wyoming ? wyoming->start(services, watcher) : nullptr;
  watcher.note(fmt::format("listening on http://{}:{}", is_ipv6 ? "[" + access.host + "]" : access.host, http.port()));
  http.start(3 * (settings.limits.running + settings.limits.waiting) + kSpareConnections,
             [&](HttpRequest& request) { return dispatcher.dispatch(request); });
  wait_until_cancelled(watcher);
  http.drain();
  dispatcher.close();
  http.stop();
}

}  // namespace gloam::server
