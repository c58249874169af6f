#include "backends/cpu/selection.h"

#include <array>
#include <bit>

#include "base/types.h"

namespace gloam::cpu {
namespace {

constexpr int kDigitBits = 11;
constexpr std::uint32_t kSign = 0x80000000;

// An integer that sorts as the float does. Adding zero makes -0 into +0.
std::uint32_t rank_of(float score) {
  const auto bits = std::bit_cast<std::uint32_t>(score + 0.0F);
  return (bits & kSign) != 0 ? ~bits : bits | kSign;
}

}  // namespace

float select_best(std::span<const float> scores, std::span<float> positions) {
  // The threshold's digits are found from the top, each by counting the scores that share those above it.
  std::uint64_t threshold = 0;
  Index ties = std::ssize(positions);
  for (int shift = 2 * kDigitBits; shift >= 0; shift -= kDigitBits) {
    std::array<std::int32_t, 1 << kDigitBits> counts{};
    for (const float score : scores) {
      const std::uint64_t digits = rank_of(score) >> shift;
      if (digits >> kDigitBits == threshold) ++counts[digits % counts.size()];
    }
    std::size_t digit = counts.size() - 1;
    while (counts[digit] < ties) ties -= counts[digit--];
    threshold = threshold << kDigitBits | digit;
  }
  auto above = positions.begin();
  auto equal = positions.end() - ties;
  for (std::size_t position = 0; position < scores.size(); ++position) {
    const std::uint32_t rank = rank_of(scores[position]);
    if (rank > threshold) *above++ = static_cast<float>(position);
    if (rank == threshold && equal != positions.end()) *equal++ = static_cast<float>(position);
  }
  return scores[static_cast<std::size_t>(positions.back())];
}

}  // namespace gloam::cpu
