// The OpenAI-compatible server.
#pragma once

#include "server/settings.h"

namespace gloam::server {

// Serves until the watcher cancels, and then finishes the requests in flight. The watcher also takes the log, a line at
// a time but from any thread.
void serve(const Settings& settings, Watcher& watcher);

}  // namespace gloam::server
