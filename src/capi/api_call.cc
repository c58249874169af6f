#include "capi/api_call.h"

#include <pthread.h>

#include <array>
#include <utility>

#include "capi/arguments.h"
#include "runtime/device.h"
#include "text/unicode.h"

namespace gloam::capi {
namespace {

constexpr std::chrono::milliseconds kPatience{20};  // Between two questions to should_stop, while a call waits.

thread_local FairLock* held_device = nullptr;
thread_local std::array<char, 4096> last_error{};  // Fixed, so that keeping a text cannot fail too.

// A thread holds one device at most, so no two can wait for each other. Returns the one that it held.
FairLock* hold(FairLock* device) {
  FairLock* before = std::exchange(held_device, device);
  if (before != nullptr) before->unlock();
  if (device != nullptr) device->lock();
  return before;
}

gloam_status conclude(gloam_status status, std::string_view text) {
  last_error[text.copy(last_error.data(), last_error.size() - 1)] = '\0';
  return status;
}

// pthread_cancel unwinds a thread's stack, and aborts where that is caught. So it waits until the call has returned.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

}  // namespace

ApiCall::ApiCall(const gloam_callbacks* callbacks, std::string_view device, ModelLock* model_lock)
    : callbacks_(read_struct(callbacks, "the callbacks")), model_lock_(model_lock) {
  if (held_device != nullptr) fail<UsageError>("should_stop may not call gloam");
  FairLock& lock = device_lock(device);
  if (model_lock != nullptr) {
    if (model_lock->process != getpid())
      fail<UsageError>("a model cannot be used after a fork; load it in this process");
    if (model_lock->holder == std::this_thread::get_id())
      fail<UsageError>("a callback may not use the model that calls it");
    while (!model_lock->mutex.try_lock_for(kPatience)) stop_if_asked();
    model_lock->holder = std::this_thread::get_id();
  }
  hold(&lock);
}

ApiCall::~ApiCall() {
  hold(nullptr);
  if (model_lock_ == nullptr) return;
  model_lock_->holder = std::thread::id();
  model_lock_->mutex.unlock();
}

void ApiCall::stop_if_asked() const {
  if (callbacks_.should_stop != nullptr && callbacks_.should_stop(callbacks_.context) != 0) throw Cancelled();
}

void ApiCall::holding(FairLock* other, const std::function<void()>& work) {
  FairLock* own = hold(other);
  try {
    work();
  } catch (...) {
    hold(own);
    throw;
  }
  hold(own);
}

void ApiCall::poll() {
  stop_if_asked();
  held_device->offer();
}

void ApiCall::progress(std::string_view stage, double done, double total) {
  tell(&gloam_callbacks::on_progress, repair_utf8(stage).c_str(), done, total);
}

void ApiCall::note(std::string_view message) { tell(&gloam_callbacks::on_note, repair_utf8(message).c_str()); }

void ApiCall::warn(std::string_view message) { tell(&gloam_callbacks::on_warning, repair_utf8(message).c_str()); }

void ApiCall::end(gloam_summary summary) {
  summary.size = sizeof summary;
  tell(&gloam_callbacks::on_end, &summary);
}

gloam_status status_of(const std::function<void()>& work) noexcept {
  const Uncancellable guard;
  try {
    work();
    return conclude(GLOAM_OK, "");
  } catch (const Cancelled& stop) {
    return conclude(GLOAM_CANCELLED, stop.what());
  } catch (const UsageError& error) {
    return conclude(GLOAM_WRONG_CALL, error.what());
  } catch (const std::bad_alloc&) {
    return conclude(GLOAM_FAILED, "out of memory; try a lower precision or a smaller model");
  } catch (const std::exception& error) {
    return conclude(GLOAM_FAILED, error.what());
  } catch (...) {
    return conclude(GLOAM_FAILED, "a callback threw an exception");
  }
}

}  // namespace gloam::capi

const char* gloam_version() { return GLOAM_VERSION; }

const char* gloam_last_error() { return gloam::capi::last_error.data(); }
