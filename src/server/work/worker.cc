#include "server/work/worker.h"

#include <algorithm>
#include <map>

namespace gloam::server {
namespace {

// A request from beyond the batch's size preempts one that has had this many times its steps. One step in this many is
// kept for the oldest requests, so that a stream of short ones cannot starve them.
constexpr Index kSeniority = 4;

// A request is new until it has had this many steps. The oldest are not preempted while they are new, and only half a
// batch of new ones may preempt at a time. So a burst of short requests just queues, and does not all take memory.
constexpr Index kNewSteps = 32;

}  // namespace

Worker::Worker(FairLock& device_lock, WorkLimits limits)
    : device_lock_(device_lock), limits_(limits), thread_([this] { run(); }) {}

Worker::~Worker() {
  {
    const std::scoped_lock guard(mutex_);
    stopping_ = true;
  }
  arrived_.notify_one();
  thread_.join();
}

std::shared_ptr<void> Worker::reserve() {
  const bool has_room = slots_taken_++ < limits_.running + limits_.waiting;
  const std::shared_ptr<Worker> slot(this, [](Worker* worker) { --worker->slots_taken_; });
  return has_room ? slot : nullptr;
}

void Worker::submit(std::shared_ptr<Channel> channel, Work work) {
  const std::scoped_lock guard(mutex_);
  drop_cancelled_unstarted();
  jobs_.push_back({std::move(channel), std::move(work)});
  arrived_.notify_one();
}

Index Worker::waiting() {
  const std::scoped_lock guard(mutex_);
  return std::ranges::count_if(jobs_,
                               [](const Job& job) { return job.channel->is_paused() && !job.channel->is_over(); });
}

// They may hold a large upload, which should not have to wait for the end of a long step.
void Worker::drop_cancelled_unstarted() {
  jobs_.remove_if([](const Job& job) { return job.steps == 0 && job.channel->is_over(); });
}

void Worker::run() {
  for (bool goes_on = true; goes_on;) {
    goes_on = wait_for_work();
    const std::scoped_lock guard(device_lock_);
    if (Job* job = goes_on ? next_job() : nullptr) take_step(*job);
    drop_jobs(/*all=*/!goes_on);
  }
}

bool Worker::wait_for_work() {
  std::unique_lock guard(mutex_);
  arrived_.wait(guard, [&] { return stopping_ || !jobs_.empty(); });
  return !stopping_;
}

std::vector<Worker::Job*> Worker::choose_batch() {
  const bool oldest_only = ++rounds_ % kSeniority == 0;
  Index room_for_new = (limits_.running + 1) / 2;
  std::multimap<Index, Job*> ranked;  // Equal ranks stay in order of arrival.
  for (Job& job : jobs_) {
    if (job.channel->is_over()) continue;
    if (std::ssize(ranked) < limits_.running) {
      ranked.emplace(job.steps, &job);
    } else if (!oldest_only && (job.steps >= kNewSteps || room_for_new-- > 0)) {
      ranked.emplace(kNewSteps + kSeniority * job.steps, &job);
    }
  }
  std::vector<Job*> batch;
  for (const auto& [rank, job] : ranked) {
    if (std::ssize(batch) < limits_.running) batch.push_back(job);
  }
  return batch;
}

Worker::Job* Worker::next_job() {
  const std::scoped_lock guard(mutex_);
  const std::vector<Job*> batch = choose_batch();
  for (const Job& job : jobs_) job.channel->set_paused(true);
  for (Job* job : batch) {
    job->channel->set_paused(false);
    job->seconds = std::max(job->seconds, clock_);
    ++job->steps;
  }
  running_count_ = std::ssize(batch);
  return batch.empty() ? nullptr : *std::ranges::min_element(batch, {}, &Job::seconds);
}

void Worker::drop_jobs(bool all) {
  std::list<Job> dropped;  // Destroyed once the mutex is free, since that can take a while.
  const std::scoped_lock guard(mutex_);
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto job = next++;
    if (!all && !job->channel->is_over()) continue;
    if (!job->channel->is_paused()) --running_count_;
    dropped.splice(dropped.end(), jobs_, job);
  }
}

void Worker::take_step(Job& job) {
  const auto start = std::chrono::steady_clock::now();
  clock_ = job.seconds;
  try {
    job.channel->runs_under(device_lock_);
    job.channel->poll();
    if (!job.step) job.step = job.work(*job.channel);
    job.channel->open();
    job.step();
  } catch (...) {
    job.channel->close(std::current_exception());
  }
  job.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace gloam::server
