// Requests to a hub: who asks, what a refusal means, and when to ask again.
#pragma once

#include <functional>
#include <string_view>

#include "weights/hub/http.h"
#include "weights/hub/settings.h"

namespace gloam {

class HubClient {
 public:
  HubClient(const HubSettings& settings, Watcher& watcher) : settings_(settings), watcher_(watcher) {}

  Watcher& watcher() const { return watcher_; }
  // For requests whose answer the caller can do without.
  void stop_retrying() { retries_ = false; }

  // One attempt, with the token. Throws unless it succeeds: a NetworkError if another may. Errors call it `what`.
  HttpResponse send(HttpRequest request, std::string_view what) const;

  // Repeats `attempt` while it throws a NetworkError, with waits between. `progress` measures how far it has come: an
  // attempt that gets further than any before is followed at once by the next, and the count of failures starts again.
  void retry(const std::function<void()>& attempt, const std::function<Index()>& progress = [] { return 0; }) const;

 private:
  const HubSettings& settings_;
  Watcher& watcher_;
  bool retries_ = true;
};

}  // namespace gloam
