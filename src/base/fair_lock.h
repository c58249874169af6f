// A device, shared out among the threads that run models on it.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#include "base/types.h"

namespace gloam {

// A lock that is given in order of asking. Each model has a thread for every core, so two at once would only get in
// each other's way; and one may take memory back from another only while that stands between two operations.
class FairLock {
 public:
  void lock();
  void unlock();

  // For the holder: if it has had its slice, lets those that wait go first.
  void offer();

 private:
  std::mutex mutex_;
  std::condition_variable passed_;
  Index asked_ = 0;
  Index served_ = 0;
  std::chrono::steady_clock::time_point since_;
};

}  // namespace gloam
