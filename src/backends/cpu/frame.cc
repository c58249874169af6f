#include "backends/cpu/frame.h"

#include <cstring>

#include "base/error.h"

namespace gloam::cpu {
namespace {

constexpr Index kElementBytes = 4;  // Of floats and of ids.

}  // namespace

Frame::Frame(const Graph& graph, const Plan& plan, ThreadPool& pool)
    : graph_(graph),
      plan_(plan),
      pool_(pool),
      starts_(graph.spaces().size()),
      slots_(plan.first_value_in_slot.size()),
      thread_scratch_(pool.size()) {}

void Frame::release() {
  for (Pages& slot : slots_) slot = Pages();
  shared_scratch_ = Pages();
}

void Frame::begin(std::span<const Sequence> batch, Watcher& watcher) {
  batch_ = batch;
  watcher_ = &watcher;
  for (int space = 0; space < std::ssize(starts_); ++space) {
    std::vector<Index>& starts = starts_[space];
    starts.assign(1, 0);
    for (Index sequence = 0; sequence < std::ssize(batch); ++sequence)
      starts.push_back(starts.back() + count_rows(space, sequence));
  }
  for (Index slot = 0; slot < std::ssize(slots_); ++slot) {
    const int value = plan_.first_value_in_slot[slot];
    slots_[slot].reserve(rows(value) * channels(value) * kElementBytes);
  }
  for (Index input = 0; input < std::ssize(graph_.inputs()); ++input) {
    const int value = graph_.inputs()[input];
    for (Index sequence = 0; sequence < std::ssize(batch); ++sequence) {
      const Feed& feed = batch[sequence].inputs.at(input);
      if (feed.rows != rows(value, sequence)) {
        fail("{} has {} rows where {} are needed", graph_.values()[value].name, feed.rows, rows(value, sequence));
      }
      if (feed.rows == 0) continue;
      std::memcpy(row(value, first_row(value, sequence)), feed.data, feed.rows * channels(value) * kElementBytes);
    }
  }
}

Index Frame::count_rows(int space, Index sequence) const {
  const RowSpace& info = graph_.spaces()[space];
  if (info.kind == RowSpace::Kind::kGiven) {
    Index input = 0;
    while (graph_.values()[graph_.inputs()[input]].space != space) ++input;
    return batch_[sequence].inputs.at(input).rows;
  }
  if (info.kind == RowSpace::Kind::kSingle) return 1;
  const Index parent_rows = starts_[info.parent][sequence + 1] - starts_[info.parent][sequence];
  if (info.kind == RowSpace::Kind::kDerived) return info.derived_rows(parent_rows);
  const Index chosen = batch_[sequence].chosen_rows;
  if (chosen < 0 || chosen > parent_rows) fail("cannot choose {} of {} rows", chosen, parent_rows);
  return chosen;
}

Index Frame::position(int value, Index row) const {
  const Index sequence = sequence_of(value, row);
  const Cache* cache = batch_[sequence].cache;
  const bool continues = cache != nullptr && graph_.values()[value].space == graph_.values()[graph_.inputs()[0]].space;
  return (continues ? cache->length() : 0) + row - first_row(value, sequence);
}

std::byte* Frame::shared_scratch(Index bytes) {
  shared_scratch_.reserve(bytes);
  return shared_scratch_.data();
}

void Frame::reserve_thread_scratch(Index bytes) {
  for (Pages& scratch : thread_scratch_) scratch.reserve(bytes);
}

}  // namespace gloam::cpu
