#include "server/connection_threads.h"

#include <utility>

namespace gloam::server {

void ConnectionThreads::add(int socket) {
  auto connection = std::make_unique<Connection>(socket, pressure_);
  std::unique_lock guard(mutex_);
  const auto has_room = [&] { return std::ssize(running_) < most_; };
  pressure_.crowded = !has_room();
  one_ended_.wait(guard, has_room);
  pressure_.crowded = false;
  const auto self = running_.emplace(running_.end());
  try {
    *self = std::jthread(&ConnectionThreads::run, this, std::move(connection), self);
  } catch (const std::system_error&) {
    running_.erase(self);  // The system has no thread to spare, so this client is dropped and the others go on.
  }
}

void ConnectionThreads::join() {
  std::unique_lock guard(mutex_);
  one_ended_.wait(guard, [&] { return running_.empty(); });
  if (last_ended_.joinable()) last_ended_.join();
}

void ConnectionThreads::run(std::unique_ptr<Connection> connection, Threads::iterator self) {
  serve_(*connection);
  connection.reset();
  std::jthread previous;
  const std::scoped_lock guard(mutex_);
  previous = std::exchange(last_ended_, std::move(*self));
  running_.erase(self);
  one_ended_.notify_one();
}

}  // namespace gloam::server
