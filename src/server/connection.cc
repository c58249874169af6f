#include "server/connection.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <utility>

#include "server/http.h"

namespace gloam::server {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestIdle = 10s;
constexpr auto kLongestHead = 10s;
constexpr auto kLongestStall = 30s;
constexpr auto kLongestStallWhileDraining = 5s;
constexpr auto kLongestLinger = 30s;
constexpr auto kLingerGrace = 2s;
constexpr auto kGraceWhileCrowded = 1s;
constexpr double kSlowestUpload = 20'000;  // Bytes a second, after a grace period.
constexpr std::size_t kMostHeadBytes = 64'000;

// Returns early enough for the caller to notice a change of pressure.
void wait_briefly(int socket, short event) {
  pollfd wanted{.fd = socket, .events = event};
  poll(&wanted, 1, /*timeout=*/100);
}

bool should_retry() { return errno == EAGAIN || errno == EINTR; }

// Just past the first blank line. One that ends in a bare LF counts, so that it is refused and not waited on.
std::size_t end_of_head(std::string_view text, std::size_t from) {
  for (std::size_t end = text.find('\n', from); end != std::string_view::npos; end = text.find('\n', end + 1)) {
    const std::string_view head = text.substr(0, end + 1);
    if (head.ends_with("\n\r\n") || head.ends_with("\n\n")) return head.size();
  }
  return std::string_view::npos;
}

}  // namespace

Connection::~Connection() { close(socket_); }

std::string Connection::read_head() {
  buffer_.erase(0, std::exchange(taken_, 0));
  begin(Phase::kIdle);
  // Some clients send a line break after a body.
  while (buffer_.erase(0, buffer_.find_first_not_of("\r\n")).empty()) {
    if (!receive()) return "";
  }
  begin(Phase::kHead);
  for (std::size_t searched = 0;;) {
    const std::size_t end = end_of_head(buffer_, std::exchange(searched, buffer_.size()));
    if (std::min(end, buffer_.size()) > kMostHeadBytes)
      throw ApiError(431, fmt::format("the request's headers are larger than {} bytes", kMostHeadBytes));
    if (end != std::string::npos) {
      begin(Phase::kBody);
      taken_ = end;
      return buffer_.substr(0, end);
    }
    if (receive()) continue;
    if (late_) throw ApiError(408, "the request's headers came too slowly");
    throw ApiError(400, "the request's headers were cut short");
  }
}

Index Connection::read(std::span<char> out) {
  if (taken_ == buffer_.size()) {
    buffer_.clear();
    taken_ = 0;
    if (!receive()) return 0;
  }
  const std::size_t count = buffer_.copy(out.data(), out.size(), taken_);
  taken_ += count;
  return static_cast<Index>(count);
}

std::optional<Index> Connection::read_within(std::span<char> out, std::chrono::milliseconds time) {
  if (taken_ < buffer_.size()) return read(out);
  pollfd wanted{.fd = socket_, .events = POLLIN};
  poll(&wanted, 1, static_cast<int>(time.count()));
  const ssize_t count = recv(socket_, out.data(), out.size(), MSG_DONTWAIT);
  if (count > 0) return count;
  return count < 0 && should_retry() ? std::optional<Index>(0) : std::nullopt;
}

bool Connection::write(std::string_view bytes) {
  for (auto last_progress = Clock::now(); !bytes.empty();) {
    if (const ssize_t count = send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL); count >= 0) {
      bytes.remove_prefix(count);
      last_progress = Clock::now();
      continue;
    }
    if (!should_retry() || Clock::now() - last_progress > longest_stall()) return false;
    wait_briefly(socket_, POLLOUT);
  }
  return true;
}

void Connection::linger() {
  shutdown(socket_, SHUT_WR);
  begin(Phase::kLinger);
  while (receive()) buffer_.clear();
}

void Connection::begin(Phase phase) {
  phase_ = phase;
  phase_start_ = Clock::now();
  phase_bytes_ = 0;
  late_ = false;
}

Connection::Clock::duration Connection::longest_stall() const {
  return pressure_.draining ? kLongestStallWhileDraining : kLongestStall;
}

bool Connection::is_overdue(Clock::time_point waiting_since) const {
  const auto now = Clock::now();
  const auto spent = now - phase_start_;
  const std::chrono::duration<double> earned(static_cast<double>(phase_bytes_) / kSlowestUpload);
  if (phase_ == Phase::kBody) return now - waiting_since > longest_stall() || spent > longest_stall() + earned;
  // In the other phases no request is under way, so the connection yields to whatever needs its thread.
  if (pressure_.stopping || (pressure_.crowded && spent > kGraceWhileCrowded)) return true;
  if (phase_ == Phase::kLinger) return spent > kLongestLinger || spent > kLingerGrace + earned;
  return spent > (phase_ == Phase::kIdle ? kLongestIdle : kLongestHead);
}

bool Connection::receive() {
  std::array<char, 16384> bytes;
  for (const auto start = Clock::now(); !late_;) {
    // The clock is read first, so that bytes which came in time are taken however long this thread was kept waiting.
    late_ = is_overdue(start);
    const ssize_t count = recv(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT);
    if (count > 0) {
      buffer_.append(bytes.data(), count);
      phase_bytes_ += count;
      return true;
    }
    if (count == 0 || !should_retry()) break;
    if (!late_) wait_briefly(socket_, POLLIN);
  }
  return false;
}

}  // namespace gloam::server
