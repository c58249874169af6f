#include "server/work/worker.h"

#include <algorithm>

namespace gloam::server {
namespace {

constexpr auto kIsOver = [](const auto& job) { return job.channel->is_over(); };

}  // namespace

Worker::Worker(Turns& turns, WorkLimits limits) : turns_(turns), limits_(limits), thread_([this] { run(); }) {}

Worker::~Worker() {
  {
    const std::scoped_lock guard(mutex_);
    stopping_ = true;
  }
  arrived_.notify_one();
  thread_.join();
}

std::shared_ptr<void> Worker::reserve() {
  const bool has_room = places_taken_++ < limits_.running + limits_.waiting;
  const std::shared_ptr<Worker> place(this, [](Worker* worker) { --worker->places_taken_; });
  return has_room ? place : nullptr;
}

void Worker::submit(std::shared_ptr<Channel> channel, Work work) {
  const std::scoped_lock guard(mutex_);
  waiting_.remove_if(kIsOver);
  waiting_.push_back({std::move(channel), std::move(work)});
  arrived_.notify_one();
}

Index Worker::waiting() {
  const std::scoped_lock guard(mutex_);
  waiting_.remove_if(kIsOver);
  return std::ssize(waiting_);
}

void Worker::run() {
  for (bool goes_on = true; goes_on;) {
    goes_on = admit();
    const std::scoped_lock turn(turns_);
    if (goes_on && !running_.empty()) take_step(*std::ranges::min_element(running_, {}, &Job::seconds));
    running_.remove_if([&](const Job& job) { return !goes_on || kIsOver(job); });
    running_count_ = std::ssize(running_);
  }
}

bool Worker::admit() {
  std::unique_lock guard(mutex_);
  arrived_.wait(guard, [&] { return stopping_ || !waiting_.empty() || !running_.empty(); });
  waiting_.remove_if(kIsOver);
  while (!waiting_.empty() && std::ssize(running_) < limits_.running) {
    waiting_.front().seconds = clock_;
    running_.splice(running_.end(), waiting_, waiting_.begin());
  }
  running_count_ = std::ssize(running_);
  return !stopping_;
}

void Worker::take_step(Job& job) {
  const auto start = std::chrono::steady_clock::now();
  clock_ = job.seconds;
  try {
    job.channel->take_turns(turns_);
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
