// One channel of sound, from one sample rate to another, as it comes.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/types.h"

struct SwrContext;

namespace gloam {

class RateConverter {
 public:
  RateConverter(Index from, Index to);

  // About a millisecond is held back, until more comes or until finish().
  std::vector<float> add(std::span<const float> samples);
  std::vector<float> finish() { return convert(nullptr, 0); }

 private:
  std::vector<float> convert(const float* samples, int count);

  std::shared_ptr<SwrContext> context_;
};

// The same, all at once.
std::vector<float> at_rate(std::span<const float> samples, Index from, Index to);

}  // namespace gloam
