// A client's socket, with a deadline on everything that the client can make the server wait for.
#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <span>
#include <string>

#include "base/types.h"

namespace gloam::server {

// What makes all connections less patient with slow clients.
struct Pressure {
  std::atomic<bool> crowded = false;   // A new connection is waiting for a thread.
  std::atomic<bool> draining = false;  // The server is finishing its last requests.
  std::atomic<bool> stopping = false;  // It has finished them.
};

// One thread uses it. For each request it calls read_head(), and then read() and write().
class Connection {
 public:
  Connection(int socket, const Pressure& pressure) : socket_(socket), pressure_(pressure) {}
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  int socket() const { return socket_; }

  // The request line and the headers, with the blank line after them. Empty if no request began. Throws an ApiError if
  // they come too slowly or are too large.
  std::string read_head();

  // Some of the body. Returns how many bytes: 0 if the client has stopped sending, or is late.
  Index read(std::span<char> out);
  bool is_late() const { return late_; }

  // For a protocol that sets its own deadlines: whatever comes within the time. Nothing once the client has closed.
  std::optional<Index> read_within(std::span<char> out, std::chrono::milliseconds time);
  const Pressure& pressure() const { return pressure_; }

  // False if the client is gone, or has stopped reading.
  bool write(std::string_view bytes);

  // Ends the last response, and for a while discards what the client still sends. Closing a socket with unread bytes
  // resets it, and a client that reads only after it has sent its whole body would never see the response.
  void linger();

 private:
  using Clock = std::chrono::steady_clock;
  enum class Phase : std::uint8_t { kIdle, kHead, kBody, kLinger };

  void begin(Phase phase);
  bool is_overdue(Clock::time_point waiting_since) const;
  Clock::duration longest_stall() const;
  // Adds to the buffer. False if the client has stopped sending, or is late.
  bool receive();

  int socket_;
  const Pressure& pressure_;
  std::string buffer_;  // Received and not yet read. It may reach into the next request.
  std::size_t taken_ = 0;
  Phase phase_ = Phase::kIdle;
  Clock::time_point phase_start_;
  Index phase_bytes_ = 0;
  bool late_ = false;
};

}  // namespace gloam::server
