// What passes between a request's own thread and the worker that runs it.
#pragma once

#include <atomic>
#include <exception>
#include <string>
#include <vector>

#include "base/fair_lock.h"
#include "base/watcher.h"

namespace gloam::server {

class Channel : public Watcher {
 public:
  // For the worker.
  void runs_under(FairLock& device_lock) { device_lock_ = &device_lock; }
  void poll() override;
  void warn(std::string_view message) override;
  // The work has found nothing wrong with its request, so a response may begin.
  void open();
  void send(std::string_view bytes);
  void close(std::exception_ptr failure = nullptr);
  bool is_over() const { return over_; }
  // Whether the request is outside the batch, so that other requests' steps should leave it alone.
  bool is_paused() const { return paused_; }
  void set_paused(bool paused) { paused_ = paused; }

  // For the request's thread.
  struct Update {
    std::string bytes;
    bool closed = false;
    std::exception_ptr failure;
  };
  // Those that take a time wait for at most that long.
  bool wait_until_open(std::chrono::milliseconds time);
  // The failure that closed it before it opened, if any.
  std::exception_ptr refusal();
  Update receive(std::chrono::milliseconds time);
  std::vector<std::string> warnings();
  // The work ends at its next poll.
  void cancel() { over_ = true; }

 private:
  FairLock* device_lock_ = nullptr;
  std::atomic<bool> over_ = false;
  std::atomic<bool> paused_ = true;
  std::mutex mutex_;
  std::condition_variable changed_;
  bool open_ = false;
  Update update_;
  std::vector<std::string> warnings_;
};

}  // namespace gloam::server
