#include "weights/hub/client.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <thread>

namespace gloam {
namespace {

// Those of huggingface_hub: waits of 1, 2, 4, 8 and 8 s.
constexpr int kRetriesWhileBusy = 5;
constexpr Index kLongestBackoffSeconds = 8;
// Fewer, so that a machine with no network soon says so.
constexpr int kRetriesWhileUnreachable = 2;
// Beyond this, the user is told when to come back.
constexpr Index kLongestWaitSeconds = 900;

class HubBusy : public NetworkError {
 public:
  HubBusy(const std::string& message, Index seconds) : NetworkError(message), seconds(seconds) {}

  Index seconds;  // The wait that the hub asks for, or 0.
};

// The hub states its rate limit as `RateLimit: "api";r=0;t=55`: the requests that remain, and the seconds to the reset.
Index seconds_asked_for(const HttpResponse& response) {
  std::string limit = response.header("ratelimit");
  std::erase(limit, ' ');
  constexpr std::string_view kSpent = ";r=0;t=";
  Index reset = 0;
  if (const std::size_t at = limit.find(kSpent); response.status == 429 && at != std::string::npos)
    std::from_chars(limit.data() + at + kSpent.size(), limit.data() + limit.size(), reset);
  return std::max(reset, response.retry_after_seconds);
}

void wait(Index seconds, Watcher& watcher) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(seconds);
  while (std::chrono::steady_clock::now() < end) {
    watcher.poll();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

}  // namespace

HttpResponse HubClient::send(HttpRequest request, std::string_view what) const {
  request.bearer_token = settings_.token;
  HttpResponse response = fetch(request, watcher_);
  if (response.ok) return response;
  std::string status = fmt::format("HTTP {}", response.status);
  if (const std::string message = response.header("x-error-message"); !message.empty())
    status += fmt::format(": {:?}", message);
  if (response.status == 401 || response.status == 403) {
    fail(
        "the hub refused {} ({}). Check the spelling; for a private or gated model, accept its terms and set "
        "HF_TOKEN{}",
        what, status, settings_.withholds_token ? ", and unset HF_HUB_DISABLE_IMPLICIT_TOKEN" : "");
  }
  if (response.status == 404) fail("the hub does not have {} ({}). Check the spelling and the revision", what, status);
  if (response.status == 408 || response.status == 429 || response.status / 100 == 5)
    throw HubBusy(fmt::format("the hub cannot serve {} now ({})", what, status), seconds_asked_for(response));
  fail("the hub did not serve {} ({})", what, status);
}

void HubClient::retry(const std::function<void()>& attempt, const std::function<Index()>& progress) const {
  Index furthest = progress();
  for (int failures = 0;;) {
    try {
      attempt();
      return;
    } catch (const NetworkError& error) {
      if (!retries_) throw;
      if (progress() > furthest) {
        furthest = progress();
        failures = 0;
        continue;
      }
      const auto* busy = dynamic_cast<const HubBusy*>(&error);
      const Index asked = busy != nullptr ? busy->seconds : 0;
      if (asked > kLongestWaitSeconds)
        fail<NetworkError>("{}, and asks for a wait of {} s. Run the command again after that", error.what(), asked);
      if (failures >= (busy != nullptr ? kRetriesWhileBusy : kRetriesWhileUnreachable))
        fail<NetworkError>("{}. Run the command again{}", error.what(), furthest > 0 ? " to resume" : " later");
      // The hub counts in whole seconds, so its limit may last for part of one more.
      const Index seconds = std::max(asked + 1, std::min(Index{1} << failures, kLongestBackoffSeconds));
      ++failures;
      watcher_.note(fmt::format("{}; trying again in {} s", error.what(), seconds));
      wait(seconds, watcher_);
    }
  }
}

}  // namespace gloam
