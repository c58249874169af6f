// One call into the library: its turn on the processor, its callbacks, and its status.
#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "base/watcher.h"
#include "gloam/gloam.h"

namespace gloam::capi {

// Lets one call at a time at a model.
struct Door {
  std::timed_mutex mutex;
  std::atomic<std::thread::id> holder;
  pid_t process = getpid();
};

// It holds the process's turn from start to end, except while the caller's code runs.
class Call : public Watcher {
 public:
  // First waits at the door, if there is one.
  Call(const gloam_callbacks* callbacks, Door* door);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call() override;

  void poll() override;
  void progress(std::string_view stage, double done, double total) override;
  void note(std::string_view message) override;
  void warn(std::string_view message) override;

  template <class Callback, class... Arguments>
  void tell(Callback gloam_callbacks::* callback, Arguments... arguments) {
    if (callbacks_.*callback != nullptr) out_of_turn([&] { (callbacks_.*callback)(callbacks_.context, arguments...); });
  }

  void end(gloam_summary summary);

 private:
  void stop_if_asked() const;
  static void out_of_turn(const std::function<void()>& work);

  gloam_callbacks callbacks_;
  Door* door_;
};

// Turns whatever the work throws into a status, and keeps its text for this thread.
gloam_status status_of(const std::function<void()>& work) noexcept;

}  // namespace gloam::capi
