// The bytes of a WebSocket's frames. While it waits for them it keeps the socket's work going, so one thread does both.
#pragma once

#include "server/connection.h"
#include "server/http.h"

namespace gloam::server {

class SocketReader {
 public:
  using Close = std::function<void(const char* reason)>;

  // `is_heard` turns false when the client stops reading.
  SocketReader(Connection& connection, SocketPeer& peer, const bool& is_heard, Close close)
      : connection_(connection), peer_(peer), is_heard_(is_heard), close_(std::move(close)) {}

  // False if the socket has ended first.
  bool fill(std::span<char> out);
  // Only whole messages count as activity, so neither pings nor a trickle of bytes hold a socket open.
  void end_message() { last_activity_ = Clock::now(); }

 private:
  using Clock = std::chrono::steady_clock;

  Connection& connection_;
  SocketPeer& peer_;
  const bool& is_heard_;
  Close close_;
  Clock::time_point last_activity_ = Clock::now();
  bool is_closed_ = false;
};

}  // namespace gloam::server
