// Runs numbered tasks on a fixed set of threads.
#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/types.h"

namespace gloam {

// Tasks are claimed one at a time and the caller waits for tasks, never for threads. So a thread that the system has
// put aside holds up the others only if it is in the middle of a task.
class ThreadPool {
 public:
  // The caller counts as one of the threads.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls body(task, thread) for each task in [0, tasks), with thread in [0, size()), and returns when all are done.
  // The first exception that a task throws is thrown from here. Tasks must not use the pool.
  template <class Body>
  void run(Index tasks, const Body& body) {
    if (tasks == 1) return body(Index{0}, 0);
    dispatch(tasks, &body,
             [](const void* erased, Index task, int thread) { (*static_cast<const Body*>(erased))(task, thread); });
  }

 private:
  using Call = void (*)(const void* body, Index task, int thread);

  void dispatch(Index tasks, const void* body, Call call);
  void drain(int thread);
  void work(int thread);
  void stop();

  std::mutex one_job_;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  Index tasks_ = 0;
  std::atomic_flag failed_;
  std::exception_ptr failure_;

  alignas(64) std::atomic<int> unclaimed_ = 0;  // Negative once the pool is stopping.
  alignas(64) std::atomic<int> unfinished_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace gloam
