// One call into the library: its locks, its callbacks, and its status.
#pragma once

#include <unistd.h>

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>

#include "base/fair_lock.h"
#include "base/watcher.h"
#include "gloam/gloam.h"

namespace gloam::capi {

// Lets one call at a time at a model.
struct ModelLock {
  std::timed_mutex mutex;
  std::atomic<std::thread::id> holder;
  pid_t process = getpid();
};

// It holds its device's lock from start to end, except while the caller's code runs.
class ApiCall : public Watcher {
 public:
  // First waits for the model's lock, if there is one.
  ApiCall(const gloam_callbacks* callbacks, std::string_view device, ModelLock* model_lock = nullptr);
  ApiCall(const ApiCall&) = delete;
  ApiCall& operator=(const ApiCall&) = delete;
  ~ApiCall() override;

  void poll() override;
  void progress(std::string_view stage, double done, double total) override;
  void note(std::string_view message) override;
  void warn(std::string_view message) override;

  template <class Callback, class... Arguments>
  void tell(Callback gloam_callbacks::* callback, Arguments... arguments) {
    if (callbacks_.*callback != nullptr)
      holding(nullptr, [&] { (callbacks_.*callback)(callbacks_.context, arguments...); });
  }

  void end(gloam_summary summary);

  // Runs the work with another device's lock in place of its own, or with none.
  static void holding(FairLock* other, const std::function<void()>& work);

 private:
  void stop_if_asked() const;

  gloam_callbacks callbacks_;
  ModelLock* model_lock_;
};

// Turns whatever the work throws into a status, and keeps its text for this thread.
gloam_status status_of(const std::function<void()>& work) noexcept;

}  // namespace gloam::capi
