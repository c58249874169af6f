// Which of the next layer's experts are worth reading before its router has run.
#pragma once

#include <span>
#include <vector>

#include "backends/cpu/frame.h"

namespace gloam::cpu {

class ExpertGuesses {
 public:
  // From the guessed routes of an op::Experts, the likeliest first. Valid until the next call.
  std::span<const Expert* const> of(const Frame& frame, const Node& node);

 private:
  std::vector<const Expert*> experts_;
  std::vector<Index> votes_;  // By id. Each row votes for the experts that it expects, and most for the first.
};

}  // namespace gloam::cpu
