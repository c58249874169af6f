// A thread for each open connection, up to a limit.
#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>

#include "server/connection.h"

namespace gloam::server {

// One thread calls add(), and then join().
class ConnectionThreads {
 public:
  using Serve = std::function<void(Connection&)>;

  ConnectionThreads(Index most, Pressure& pressure, Serve serve)
      : most_(most), pressure_(pressure), serve_(std::move(serve)) {}

  // Takes over the socket. At the limit it first waits for a connection to end, which the idle and the slow soon do.
  void add(int socket);
  // Waits until every connection has ended.
  void join();

 private:
  using Threads = std::list<std::jthread>;

  void run(std::unique_ptr<Connection> connection, Threads::iterator self);

  Index most_;
  Pressure& pressure_;
  Serve serve_;
  std::mutex mutex_;
  std::condition_variable one_ended_;
  Threads running_;
  std::jthread last_ended_;  // Each thread joins the one that ended before it.
};

}  // namespace gloam::server
