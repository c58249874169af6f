// The state of one run: its layout, and the memory of each value.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "backends/cpu/plan.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "graph/batch_layout.h"

namespace gloam::cpu {

// Memory only ever grows to the largest batch so far, so a steady run of tokens allocates nothing.
class Frame : public BatchLayout {
 public:
  Frame(const Graph& graph, const Plan& plan, ThreadPool& pool);

  // Lays out a batch and copies its inputs in.
  void begin(std::span<const Sequence> batch, Watcher& watcher);
  // Frees all memory, and with it the outputs.
  void release();

  // For the whole of this run, even if resident experts are let go in the middle of it.
  void forgo_guesses() { has_guesses_ = false; }
  bool has_guesses() const { return has_guesses_; }

  ThreadPool& pool() const { return pool_; }
  Watcher& watcher() const { return *watcher_; }

  template <class T = float>
  T* row(int value, Index index) const {
    return slots_[plan_.slots.of_value[value]].data<T>() + index * channels(value);
  }

  // The row of `operand` that goes with a row of `value`: the same one, or its sequence's if it is a vector.
  const float* row_beside(int operand, int value, Index index) const {
    return row(operand, graph().is_vector(operand) ? sequence_of(value, index) : index);
  }

  // Memory for the length of one step: one area for all threads, and one for each.
  std::byte* shared_scratch(Index bytes);
  void reserve_thread_scratch(Index bytes);
  std::byte* thread_scratch(int thread) const { return thread_scratch_[thread].data(); }

  // Calls body(row, thread) for each row of `value`, on several threads if there is enough to share.
  template <class Body>
  void for_each_row(int value, Index work_per_row, const Body& body) const {
    constexpr Index kWorkPerTask = 32768;
    const Index count = rows(value);
    const Index per_task = ceil_div(kWorkPerTask, work_per_row);
    pool_.run(ceil_div(count, per_task), [&](Index task, int thread) {
      for (Index row = task * per_task; row < std::min(count, (task + 1) * per_task); ++row) body(row, thread);
    });
  }

 private:
  const Plan& plan_;
  ThreadPool& pool_;
  Watcher* watcher_ = nullptr;
  bool has_guesses_ = true;
  std::vector<Pages> slots_;
  Pages shared_scratch_;
  std::vector<Pages> thread_scratch_;
};

using Step = std::function<void(Frame&)>;

}  // namespace gloam::cpu
