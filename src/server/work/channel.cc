#include "server/work/channel.h"

#include <utility>

#include "base/error.h"

namespace gloam::server {
namespace {

constexpr std::size_t kMostWarnings = 8;

}  // namespace

void Channel::poll() {
  if (device_lock_ != nullptr) device_lock_->offer();
  if (over_) throw Cancelled();
}

void Channel::warn(std::string_view message) {
  const std::scoped_lock guard(mutex_);
  if (warnings_.size() < kMostWarnings) warnings_.emplace_back(message);
}

void Channel::open() {
  const std::scoped_lock guard(mutex_);
  open_ = true;
  changed_.notify_one();
}

void Channel::send(std::string_view bytes) {
  const std::scoped_lock guard(mutex_);
  if (!update_.closed) update_.bytes += bytes;
  changed_.notify_one();
}

void Channel::close(std::exception_ptr failure) {
  const std::scoped_lock guard(mutex_);
  if (std::exchange(update_.closed, true)) return;
  update_.failure = std::move(failure);
  over_ = true;
  changed_.notify_one();
}

bool Channel::wait_until_open(std::chrono::milliseconds time) {
  std::unique_lock guard(mutex_);
  return changed_.wait_for(guard, time, [&] { return open_ || update_.closed; });
}

std::exception_ptr Channel::refusal() {
  const std::scoped_lock guard(mutex_);
  return open_ ? nullptr : update_.failure;
}

Channel::Update Channel::receive(std::chrono::milliseconds time) {
  std::unique_lock guard(mutex_);
  changed_.wait_for(guard, time, [&] { return !update_.bytes.empty() || update_.closed; });
  return {std::exchange(update_.bytes, ""), update_.closed, update_.failure};
}

std::vector<std::string> Channel::warnings() {
  const std::scoped_lock guard(mutex_);
  return warnings_;
}

}  // namespace gloam::server
