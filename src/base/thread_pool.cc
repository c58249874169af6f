#include "base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <limits>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace gloam {
namespace {

using Clock = std::chrono::steady_clock;

// Longer than the gaps between a decode step's matmuls, and short next to a scheduler's time slice.
constexpr std::chrono::microseconds kSpinTime{200};

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

// Spins briefly, then sleeps, until the counter's value satisfies `ready`.
template <class Ready>
int await(const std::atomic<int>& counter, Ready ready) {
  const auto deadline = Clock::now() + kSpinTime;
  for (;;) {
    const int value = counter.load(std::memory_order_acquire);
    if (ready(value)) return value;
    if (Clock::now() < deadline) {
      relax();
    } else {
      counter.wait(value, std::memory_order_acquire);
    }
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(std::max(threads, 1)) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads ({}); lower --threads", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  job_ = -1;
  job_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::dispatch(Index tasks, const void* body, Call call) {
  const std::scoped_lock lock(one_job_);
  const auto start = profile_ != nullptr ? Clock::now() : Clock::time_point();
  body_ = body;
  call_ = call;
  tasks_ = tasks;
  unfinished_.store(static_cast<int>(tasks), std::memory_order_relaxed);
  for (int thread = 0; thread < size(); ++thread)
    shares_[thread].unclaimed.store(dealt_to(thread), std::memory_order_release);
  job_ = job_ % std::numeric_limits<int>::max() + 1;
  job_.notify_all();
  drain(0);
  await(unfinished_, [](int count) { return count == 0; });
  if (profile_ != nullptr) {
    profile_->seconds += seconds_since(start);
    JobProfile::Job& job = profile_->jobs.emplace_back();
    for (Share& share : shares_) {
      const JobProfile::Job times = std::exchange(share.times, {});
      job = {std::max(job.longest_task, times.longest_task), job.all_tasks + times.all_tasks};
    }
  }
  failed_.clear();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::run_task(Index task, int thread) {
  const auto start = profile_ != nullptr ? Clock::now() : Clock::time_point();
  try {
    call_(body_, task, thread);
  } catch (...) {
    if (!failed_.test_and_set()) failure_ = std::current_exception();
  }
  if (profile_ == nullptr) return;
  const double seconds = seconds_since(start);
  JobProfile::Job& times = shares_[thread].times;
  times = {std::max(times.longest_task, seconds), times.all_tasks + seconds};
}

void ThreadPool::drain(int thread) {
  for (int turn = 0; turn < size(); ++turn) {
    const int owner = (thread + turn) % size();
    std::atomic<int>& unclaimed = shares_[owner].unclaimed;
    int done = 0;
    // The job's fields are read only after a claim, which keeps the job alive until it is reported as done.
    for (int left = unclaimed.load(); left > 0; left = unclaimed.load()) {
      if (!unclaimed.compare_exchange_weak(left, left - 1)) continue;
      const Index first = tasks_ / size() * owner + std::min<Index>(tasks_ % size(), owner);
      run_task(first + dealt_to(owner) - left, thread);
      ++done;
    }
    if (done > 0 && unfinished_.fetch_sub(done) == done) unfinished_.notify_one();
  }
}

void ThreadPool::work(int thread) {
  for (int seen = 0; (seen = await(job_, [&](int job) { return job != seen; })) > 0;) drain(thread);
}

}  // namespace gloam
