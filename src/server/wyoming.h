// Wyoming, the protocol through which Home Assistant hears and speaks. It has no key.
#pragma once

#include "server/connection_threads.h"
#include "server/services.h"

namespace gloam::server {

class WyomingServer {
 public:
  // Takes the port at once; 0 is any free one.
  WyomingServer(const std::string& host, int port);
  WyomingServer(const WyomingServer&) = delete;
  WyomingServer& operator=(const WyomingServer&) = delete;
  ~WyomingServer();

  // Serves for as long as the result is held, which the services must outlive.
  std::shared_ptr<void> start(Services& services, Watcher& watcher);

 private:
  std::string host_;
  int socket_ = -1;
  Pressure pressure_;
};

// Answers one client's events until it leaves.
void serve_wyoming_client(Connection& connection, Services& services);

}  // namespace gloam::server
