#include "backends/cpu/expert_guesses.h"

#include <algorithm>

namespace gloam::cpu {
namespace {

constexpr Index kMostGuesses = 64;  // About what a disk reads while a long prompt passes through attention.

}  // namespace

std::span<const Expert* const> ExpertGuesses::of(const Frame& frame, const Node& node) {
  const auto& layer = std::get<op::Experts>(node.operation);
  if (!layer.next || !frame.has_guesses()) return {};
  const ExpertSet& next = *layer.next;
  const int routes = node.inputs[op::Experts::kGuessInput];
  const Index chosen = frame.channels(routes) / 2;
  experts_.clear();
  votes_.assign(next.size(), 0);
  for (Index sequence = 0; sequence < std::ssize(frame.batch()); ++sequence) {
    const Index end = frame.first_row(routes, sequence + 1);
    const Index voters =
        layer.next_takes_chosen_rows ? frame.batch()[sequence].chosen_rows : frame.rows(routes, sequence);
    for (Index row = end - voters; row < end; ++row) {
      for (Index k = 0; k < chosen; ++k) {
        const auto id = static_cast<Index>(frame.row(routes, row)[k]);
        if (votes_[id] == 0) experts_.push_back(&next[id]);
        votes_[id] += chosen - k;
      }
    }
  }
  std::ranges::sort(experts_, std::greater(), [&](const Expert* expert) { return votes_[expert - next.data()]; });
  return std::span(experts_).first(std::min(std::ssize(experts_), kMostGuesses));
}

}  // namespace gloam::cpu
