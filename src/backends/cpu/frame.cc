#include "backends/cpu/frame.h"

#include <cstring>

namespace gloam::cpu {
namespace {

constexpr Index kElementBytes = 4;  // Of floats and of ids.

}  // namespace

Frame::Frame(const Graph& graph, const Plan& plan, ThreadPool& pool)
    : BatchLayout(graph),
      plan_(plan),
      pool_(pool),
      slots_(plan.slots.first_value.size()),
      thread_scratch_(pool.size()) {}

void Frame::release() {
  for (Pages& slot : slots_) slot = Pages();
  shared_scratch_ = Pages();
}

void Frame::begin(std::span<const Sequence> batch, Watcher& watcher) {
  lay_out(batch);
  watcher_ = &watcher;
  has_guesses_ = true;
  for (Index slot = 0; slot < std::ssize(slots_); ++slot) {
    const int value = plan_.slots.first_value[slot];
    slots_[slot].reserve(rows(value) * channels(value) * kElementBytes);
  }
  for (Index input = 0; input < std::ssize(graph().inputs()); ++input) {
    const int value = graph().inputs()[input];
    for (Index sequence = 0; sequence < std::ssize(batch); ++sequence) {
      const Feed& feed = batch[sequence].inputs.at(input);
      if (feed.rows == 0) continue;
      std::memcpy(row(value, first_row(value, sequence)), feed.on_host().data(),
                  feed.rows * channels(value) * kElementBytes);
    }
  }
}

std::byte* Frame::shared_scratch(Index bytes) {
  shared_scratch_.reserve(bytes);
  return shared_scratch_.data();
}

void Frame::reserve_thread_scratch(Index bytes) {
  for (Pages& scratch : thread_scratch_) scratch.reserve(bytes);
}

}  // namespace gloam::cpu
