#include "server/socket_reader.h"

namespace gloam::server {
namespace {

using namespace std::chrono_literals;

constexpr auto kLongestIdle = 5min;

}  // namespace

bool SocketReader::fill(std::span<char> out) {
  while (!out.empty() && is_heard_ && !is_closed_) {
    peer_.advance();
    const bool is_busy = peer_.is_busy();
    if (is_busy) last_activity_ = Clock::now();
    if (connection_.pressure().draining || Clock::now() - last_activity_ > kLongestIdle) {
      is_closed_ = true;
      close_(connection_.pressure().draining ? "the server is shutting down" : "idle for five minutes");
      break;
    }
    const std::optional<Index> count = connection_.read_within(out, is_busy ? 5ms : 100ms);
    is_closed_ = !count;
    out = out.subspan(count.value_or(0));
  }
  return out.empty();
}

}  // namespace gloam::server
