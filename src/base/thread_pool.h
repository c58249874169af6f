// Runs numbered tasks on a fixed set of threads.
#pragma once

#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

#include "base/types.h"

namespace gloam {

// What a pool's jobs took. Each job ends in a barrier, where every thread waits for the last task.
struct JobProfile {
  struct Job {
    double longest_task = 0;  // In seconds.
    double all_tasks = 0;
  };
  std::vector<Job> jobs;
  double seconds = 0;  // From the start of each job to its end.
};

// Each thread is dealt a run of tasks, so it claims from a counter of its own, and what one task fetches ahead serves
// the next. A thread that runs out takes from the others. The caller waits for tasks, never for threads, so a thread
// that the system has put aside holds up the others only if it is in the middle of its work.
class ThreadPool {
 public:
  // The caller counts as one of the threads.
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int size() const { return static_cast<int>(shares_.size()); }

  // Calls body(task, thread) for each task in [0, tasks), with thread in [0, size()), and returns when all are done.
  // The first exception that a task throws is thrown from here. Tasks must not use the pool.
  template <class Body>
  void run(Index tasks, const Body& body) {
    if (tasks == 1) return body(Index{0}, 0);
    dispatch(tasks, &body,
             [](const void* erased, Index task, int thread) { (*static_cast<const Body*>(erased))(task, thread); });
  }

  // Times every task from now on, or with null, no longer.
  void profile_into(JobProfile* profile) { profile_ = profile; }

 private:
  using Call = void (*)(const void* body, Index task, int thread);

  struct alignas(64) Share {
    std::atomic<int> unclaimed = 0;
    JobProfile::Job times;
  };

  void dispatch(Index tasks, const void* body, Call call);
  int dealt_to(int thread) const { return static_cast<int>((tasks_ + size() - 1 - thread) / size()); }
  void run_task(Index task, int thread);
  void drain(int thread);
  void work(int thread);
  void stop();

  std::mutex one_job_;
  const void* body_ = nullptr;
  Call call_ = nullptr;
  Index tasks_ = 0;
  std::atomic_flag failed_;
  std::exception_ptr failure_;
  JobProfile* profile_ = nullptr;
  std::vector<Share> shares_;

  alignas(64) std::atomic<int> job_ = 0;  // Changes with each job, and is negative once the pool is stopping.
  alignas(64) std::atomic<int> unfinished_ = 0;
  std::vector<std::thread> workers_;
};

}  // namespace gloam
