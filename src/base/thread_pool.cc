#include "base/thread_pool.h"

#include <chrono>
#include <system_error>
#include <utility>

#include "base/error.h"

namespace gloam {
namespace {

// Longer than the gaps between a decode step's matmuls, and short next to a scheduler's time slice.
constexpr std::chrono::microseconds kSpinTime{200};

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
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  for (;;) {
    const int value = counter.load(std::memory_order_acquire);
    if (ready(value)) return value;
    if (std::chrono::steady_clock::now() < deadline) {
      relax();
    } else {
      counter.wait(value, std::memory_order_acquire);
    }
  }
}

}  // namespace

ThreadPool::ThreadPool(int threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { work(thread); });
  } catch (const std::system_error& error) {
    stop();
    fail("cannot start {} threads ({}); lower --threads", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  unclaimed_ = -1;
  unclaimed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::dispatch(Index tasks, const void* body, Call call) {
  const std::scoped_lock lock(one_job_);
  body_ = body;
  call_ = call;
  tasks_ = tasks;
  unfinished_ = static_cast<int>(tasks);
  unclaimed_ = static_cast<int>(tasks);
  unclaimed_.notify_all();
  drain(0);
  await(unfinished_, [](int count) { return count == 0; });
  failed_.clear();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void ThreadPool::drain(int thread) {
  // The job's fields are read only after a claim, which keeps the job alive.
  for (int left = unclaimed_.load(); left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    try {
      call_(body_, tasks_ - left, thread);
    } catch (...) {
      if (!failed_.test_and_set()) failure_ = std::current_exception();
    }
    if (--unfinished_ == 0) unfinished_.notify_one();
    left = unclaimed_.load();
  }
}

void ThreadPool::work(int thread) {
  while (await(unclaimed_, [](int count) { return count != 0; }) > 0) drain(thread);
}

}  // namespace gloam
