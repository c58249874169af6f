#include "server/server.h"

#include <malloc.h>

#include "server/routes.h"

namespace gloam::server {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kWatchTime{50};
constexpr std::chrono::seconds kTrimTime{1};
constexpr int kClientLeft = 499;  // As nginx logs it.
constexpr Index kSpareConnections = 128;

// What is being thrown, as a client should see it. On a request's own thread, an Error comes from what it sent.
ApiError current_failure() try { throw; } catch (const ApiError& error) {
  return error;
} catch (const JsonError& error) {
  return {400, error.what(), error.key};
} catch (const Error& error) {
  return {400, error.what()};
} catch (const Cancelled&) {
  return {kClientLeft, "the client left"};
} catch (const std::exception& error) {
  return {500, error.what()};
}

class Reception {
 public:
  Reception(Shared& shared, const Routes& routes, Watcher& watcher)
      : shared_(shared), routes_(routes), watcher_(watcher) {}

  Reply receive(Call& call) {
    const auto visit = std::make_shared<Visit>(*this);
    Reply reply;
    try {
      reply = answer(call, *visit);
    } catch (...) {
      const ApiError error = visit->failed();
      reply = {.body = error.response_body(), .status = error.status};
    }
    add_headers(call, reply);
    if (!reply.stream) return reply;
    reply.stream = [visit, stream = std::move(reply.stream)](const Outlet& outlet) {
      try {
        if (stream(outlet)) return true;
        visit->status = kClientLeft;
      } catch (...) {
        visit->failed();
      }
      return false;
    };
    return reply;
  }

  // Turns new requests away, and waits for the others.
  void close() {
    closing_ = true;
    if (in_hand_ > 0) log(fmt::format("finishing {} requests; Ctrl-C stops at once", in_hand_.load()));
    while (in_hand_ > 0) std::this_thread::sleep_for(kWatchTime);
  }

 private:
  // Lasts until its reply has been made or streamed, and then logs it. The log holds nothing that the client wrote.
  struct Visit {
    explicit Visit(Reception& reception) : reception(reception) { ++reception.in_hand_; }
    Visit(const Visit&) = delete;
    Visit& operator=(const Visit&) = delete;
    ~Visit() {
      reception.record(*this);
      --reception.in_hand_;
    }

    ApiError failed() {
      ApiError error = current_failure();
      status = error.status;
      if (status == 500) cause = fmt::format(": {}", error.what());
      return error;
    }

    Reception& reception;
    Clock::time_point start = Clock::now();
    const Route* route = nullptr;
    int status = 200;
    std::string cause;
  };

  Reply answer(Call& call, Visit& visit) const {
    const Access& access = shared_.settings.access;
    access.expect_our_site(call);
    if (call.method() == "OPTIONS") return {.type = "text/plain"};
    std::string id;
    visit.route = &routes_.find(call, id);
    if (visit.route->needs_key) access.expect_key(call);
    if (closing_) throw ApiError(503, "the server is shutting down");
    return visit.route->answer(call, id);
  }

  void add_headers(const Call& call, Reply& reply) const {
    reply.headers.insert({{"X-Content-Type-Options", "nosniff"}, {"Cache-Control", "no-store"}});
    if (reply.status == 429 || reply.status == 503) reply.headers.emplace("Retry-After", "1");
    if (reply.status == 401) reply.headers.emplace("WWW-Authenticate", "Bearer");
    if (!shared_.settings.access.allows_origin(call.header("Origin"))) return;
    reply.headers.insert({{"Access-Control-Allow-Origin", call.header("Origin")},
                          {"Access-Control-Allow-Methods", "GET, POST, DELETE"},
                          {"Access-Control-Allow-Headers", "Authorization, *"},
                          {"Access-Control-Expose-Headers", "*"}});
  }

  void record(const Visit& visit) {
    const double seconds = std::chrono::duration<double>(Clock::now() - visit.start).count();
    const Route* route = visit.route;
    const std::string labels = fmt::format(R"(route="{}")", route != nullptr ? route->path : "other");
    shared_.metrics.count("gloam_http_requests_total", fmt::format(R"({},status="{}")", labels, visit.status));
    if (route != nullptr && route->method == "POST" && visit.status == 200)
      shared_.metrics.observe_seconds("gloam_request_seconds", labels, seconds);
    if (visit.status == 200 && (route == nullptr || route->method == "GET")) return;
    log(fmt::format("{} {} {:.2f} s{}", route != nullptr ? route->method + " " + route->path : "(no route)",
                    visit.status, seconds, visit.cause));
  }

  void log(const std::string& line) {
    const std::scoped_lock guard(log_mutex_);
    watcher_.note(line);
  }

  Shared& shared_;
  const Routes& routes_;
  Watcher& watcher_;
  std::mutex log_mutex_;
  std::atomic<Index> in_hand_ = 0;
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
    for (const auto end = Clock::now() + kTrimTime; Clock::now() < end; std::this_thread::sleep_for(kWatchTime))
      watcher.poll();
  }
} catch (const Cancelled&) {
  return;
}

}  // namespace

void serve(const Settings& settings, Watcher& watcher) {
  use_one_heap();
  const Access& access = settings.access;
  HttpServer http(access.host, settings.port);  // First, since a port in use should not wait for the weights.
  Shared shared{settings};
  const Routes routes(shared, watcher);
  Reception reception(shared, routes, watcher);
  if (!access.is_local() && access.api_key.empty())
    watcher.warn("anyone who can reach this machine can use the server; --api-key prevents that");
  const bool is_ipv6 = access.host.find(':') != std::string::npos;
  watcher.note(fmt::format("listening on http://{}:{}", is_ipv6 ? "[" + access.host + "]" : access.host, http.port()));
  http.start(3 * (settings.limits.running + settings.limits.waiting) + kSpareConnections,
             [&](Call& call) { return reception.receive(call); });
  wait_until_cancelled(watcher);
  http.drain();
  reception.close();
  http.stop();
}

}  // namespace gloam::server
