#include "base/fair_lock.h"

namespace gloam {
namespace {

constexpr std::chrono::milliseconds kSlice{50};

}  // namespace

void FairLock::lock() {
  std::unique_lock guard(mutex_);
  passed_.wait(guard, [this, mine = asked_++] { return served_ == mine; });
  since_ = std::chrono::steady_clock::now();
}

void FairLock::unlock() {
  const std::scoped_lock guard(mutex_);
  ++served_;
  passed_.notify_all();
}

void FairLock::offer() {
  if (std::chrono::steady_clock::now() - since_ < kSlice) return;
  unlock();
  lock();
}

}  // namespace gloam
