#include "audio/timeline.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace gloam {
namespace {

constexpr double kSmallestGap = 0.1;  // Anything less is the jitter of rounded timestamps.
// A longer jump is taken for a clock that was reset.
constexpr double kLongestGap = 3600;
constexpr double kLongestBroadcastGap = 10;

}  // namespace

void Timeline::add_picture(int stream, double time) {
  Stretch& stretch = pictures_.try_emplace(stream, Stretch{time, time}).first->second;
  if (std::abs(time - stretch.to) > kLongestBroadcastGap) stretch.from = time;
  stretch.to = time;
}

double Timeline::jump_to(double time) {
  const double gap = time - now_;
  if (std::abs(gap) < kSmallestGap) return 0;
  if (gap < 0 && !is_broadcast_) return 0;  // One wrong timestamp must not make a gap of the way back.
  const double before = std::exchange(now_, time);
  if (gap < 0 || gap > kLongestGap) return 0;
  if (!is_broadcast_ || gap <= kLongestBroadcastGap) return gap;
  // A picture that ran on through the gap shows that the time did pass.
  for (const auto& [stream, picture] : pictures_) {
    const double shown = time - std::max(before, picture.from);
    if (time <= picture.to + kLongestBroadcastGap && shown > kLongestBroadcastGap) return shown;
  }
  return 0;
}

}  // namespace gloam
