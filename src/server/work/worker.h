// The one thread that may use a model, and the requests that share it.
#pragma once

#include <functional>
#include <list>
#include <memory>
#include <thread>

#include "server/work/channel.h"

namespace gloam::server {

// Does a bounded part of a request's work, and closes its channel at the end. It may also finish other requests' work,
// as one pass of a batch does.
using Step = std::function<void()>;

// Called on the worker's thread, where its step is also run and destroyed.
using Work = std::function<Step(Channel&)>;

struct WorkLimits {
  Index running = 8;
  Index waiting = 32;
};

// Before each step it chooses the batch. That is the oldest requests, except that a later one preempts one that has had
// several times as many steps. In the batch, the request that has had the least time takes the step. So long requests
// cannot hold up a short one, and a preempted one keeps its state and loses no work.
class Worker {
 public:
  Worker(FairLock& device_lock, WorkLimits limits);
  Worker(const Worker&) = delete;
  Worker& operator=(const Worker&) = delete;
  // Drops whatever is left.
  ~Worker();

  // A slot, for as long as it is held. Null if all are taken.
  std::shared_ptr<void> reserve();

  void submit(std::shared_ptr<Channel> channel, Work work);

  Index running() const { return running_count_; }
  // Those outside the batch, whether or not they have begun.
  Index waiting();

 private:
  struct Job {
    std::shared_ptr<Channel> channel;
    Work work;
    Step step;
    double seconds = 0;  // That it has had, on top of the clock when it joined the batch.
    Index steps = 0;     // For which it has been in the batch, whoever took them.
  };

  void run();
  // False once the worker is stopping.
  bool wait_for_work();
  // Both need the mutex.
  std::vector<Job*> choose_batch();
  void drop_cancelled_unstarted();
  // Null if there is no job left.
  Job* next_job();
  void drop_jobs(bool all);
  void take_step(Job& job);

  FairLock& device_lock_;
  WorkLimits limits_;
  std::atomic<Index> slots_taken_ = 0;
  std::atomic<Index> running_count_ = 0;

  std::mutex mutex_;
  std::condition_variable arrived_;
  std::list<Job> jobs_;  // In order of arrival.
  bool stopping_ = false;

  Index rounds_ = 0;
  double clock_ = 0;  // The seconds of the job that was last chosen, before that step.
  std::thread thread_;
};

}  // namespace gloam::server
