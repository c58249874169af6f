#include "capi/call.h"

#include <pthread.h>

#include <array>
#include <memory>

#include "base/turns.h"
#include "capi/arguments.h"
#include "text/unicode.h"

namespace gloam::capi {
namespace {

constexpr std::chrono::milliseconds kPatience{20};  // Between two questions to should_stop, while a call waits.

Turns turns;
thread_local bool has_turn = false;
thread_local std::array<char, 4096> last_error{};  // Fixed, so that keeping a text cannot fail in its turn.

// The threads that held or awaited a turn do not exist in the child of a fork.
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { std::construct_at(&turns); });

void take_turn() {
  turns.lock();
  has_turn = true;
}

void give_turn() {
  has_turn = false;
  turns.unlock();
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

Call::Call(const gloam_callbacks* callbacks, Door* door)
    : callbacks_(read_struct(callbacks, "the callbacks")), door_(door) {
  if (has_turn) fail<UsageError>("should_stop may not call gloam");
  if (door != nullptr) {
    if (door->process != getpid()) fail<UsageError>("a model cannot be used after a fork; load it in this process");
    if (door->holder == std::this_thread::get_id()) fail<UsageError>("a callback may not use the model that calls it");
    while (!door->mutex.try_lock_for(kPatience)) stop_if_asked();
    door->holder = std::this_thread::get_id();
  }
  take_turn();
}

Call::~Call() {
  give_turn();
  if (door_ == nullptr) return;
  door_->holder = std::thread::id();
  door_->mutex.unlock();
}

void Call::stop_if_asked() const {
  if (callbacks_.should_stop != nullptr && callbacks_.should_stop(callbacks_.context) != 0) throw Cancelled();
}

void Call::out_of_turn(const std::function<void()>& work) {
  give_turn();
  try {
    work();
  } catch (...) {
    take_turn();
    throw;
  }
  take_turn();
}

void Call::poll() {
  stop_if_asked();
  turns.offer();
}

void Call::progress(std::string_view stage, double done, double total) {
  tell(&gloam_callbacks::on_progress, repair_utf8(stage).c_str(), done, total);
}

void Call::note(std::string_view message) { tell(&gloam_callbacks::on_note, repair_utf8(message).c_str()); }

void Call::warn(std::string_view message) { tell(&gloam_callbacks::on_warning, repair_utf8(message).c_str()); }

void Call::end(gloam_summary summary) {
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
