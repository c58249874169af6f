// The state of one run: where each sequence's rows lie, and the memory of each value.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "backends/cpu/plan.h"
#include "base/memory.h"
#include "base/thread_pool.h"
#include "graph/program.h"

namespace gloam::cpu {

// Memory only ever grows to the largest batch so far, so a steady run of tokens allocates nothing.
class Frame {
 public:
  Frame(const Graph& graph, const Plan& plan, ThreadPool& pool);

  // Lays out a batch and copies its inputs in.
  void begin(std::span<const Sequence> batch, Watcher& watcher);
  // Frees all memory, and with it the outputs.
  void release();

  std::span<const Sequence> batch() const { return batch_; }
  ThreadPool& pool() const { return pool_; }
  Watcher& watcher() const { return *watcher_; }

  Index channels(int value) const { return graph_.values()[value].channels; }
  Index rows(int value) const { return starts(value).back(); }
  Index first_row(int value, Index sequence) const { return starts(value)[sequence]; }
  Index rows(int value, Index sequence) const { return first_row(value, sequence + 1) - first_row(value, sequence); }
  Index sequence_of(int value, Index row) const {
    return std::ranges::upper_bound(starts(value), row) - starts(value).begin() - 1;
  }

  // Of a row within its sequence, counting the rows of earlier runs.
  Index position(int value, Index row) const;

  template <class T = float>
  T* row(int value, Index index) const {
    return slots_[plan_.slot_of_value[value]].data<T>() + index * channels(value);
  }

  // The row of `operand` that goes with a row of `value`: the same one, or its sequence's if it is a vector.
  const float* row_beside(int operand, int value, Index index) const {
    return row(operand, graph_.is_vector(operand) ? sequence_of(value, index) : index);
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
  const std::vector<Index>& starts(int value) const { return starts_[graph_.values()[value].space]; }
  Index count_rows(int space, Index sequence) const;

  const Graph& graph_;
  const Plan& plan_;
  ThreadPool& pool_;
  std::span<const Sequence> batch_;
  Watcher* watcher_ = nullptr;
  std::vector<std::vector<Index>> starts_;  // [space][sequence + 1]
  std::vector<Pages> slots_;
  Pages shared_scratch_;
  std::vector<Pages> thread_scratch_;
};

using Step = std::function<void(Frame&)>;

}  // namespace gloam::cpu
