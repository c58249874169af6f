#include "weights/quantize.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/element.h"

namespace gloam {
namespace {

// The signed code of weight * inverse. A weight that is not a number gets the lowest, and shows in the scale.
float level_of(float weight, float inverse, float middle, float zero = 0) {
  return round_small(std::min(middle - 1, std::max(-middle, weight * inverse + zero)));
}

float inverse_of(float scale) { return std::isnormal(scale) ? 1 / scale : 0; }

// The weight of the largest magnitude, with its sign. Compared as integers, a NaN is the largest of all.
float extreme_of(std::span<const float> group) {
  std::uint32_t rotated = 0;  // The sign is moved to the lowest bit.
  for (const float weight : group) rotated = std::max(rotated, std::rotl(std::bit_cast<std::uint32_t>(weight), 1));
  return std::bit_cast<float>(std::rotr(rotated, 1));
}

float squared_error(std::span<const float> group, float scale, float middle) {
  const float inverse = inverse_of(scale);
  std::array<float, 8> sums{};  // Separate sums, so that the compiler may use vectors.
  for (std::size_t start = 0; start + sums.size() <= group.size(); start += sums.size()) {
    for (std::size_t i = 0; i < sums.size(); ++i) {
      const float error = group[start + i] - scale * level_of(group[start + i], inverse, middle);
      sums[i] += error * error;
    }
  }
  float total = 0;
  for (const float sum : sums) total += sum;
  return total;
}

// The levels span the group's range, and zero. Returns the scale, and the signed code of zero.
std::pair<float, float> choose_scale_and_zero(std::span<const float> group, float middle) {
  const float low = std::min(std::ranges::min(group), 0.0F);
  const float range = std::max(std::ranges::max(group), 0.0F) - low;
  const float scale = std::isnan(extreme_of(group)) ? NAN : from_bf16(to_bf16(range / (2 * middle - 1)));
  return {scale, level_of(-low, inverse_of(scale), middle, -middle)};
}

float choose_scale(std::span<const float> group, Grouping grouping) {
  const float extreme = extreme_of(group);
  const auto scale_with = [&](float steps) { return from_bf16(to_bf16(extreme / steps)); };
  // Half a step of room, because rounding the scale may shrink it by 0.4%.
  if (grouping.bits == 8) return std::abs(scale_with(126.5F));
  // With few levels it pays to give the extreme weight the negative side, which has one more, and to try clipping it.
  const auto middle = static_cast<float>(grouping.middle());
  float best = scale_with(-middle);
  float least_error = squared_error(group, best, middle);
  for (const float steps : {-7.0F, -7.3F, -7.65F, -8.3F, -8.6F, -9.0F}) {
    const float scale = scale_with(steps + 8 - middle);
    if (const float error = squared_error(group, scale, middle); error < least_error) {
      least_error = error;
      best = scale;
    }
  }
  return best;
}

}  // namespace

Grouping default_grouping(int bits, Index columns) {
  if (bits == 4) return {bits, 32};
  return {bits, columns % 128 == 0 ? 128 : 64};
}

QuantizedRows quantize(std::span<const float> weights, Index columns, Grouping grouping) {
  const Index rows = std::ssize(weights) / columns;
  const auto middle = static_cast<float>(grouping.middle());
  QuantizedRows result{.groups = ceil_div(columns, grouping.group)};
  result.codes.assign(rows * result.groups * grouping.group, static_cast<std::uint8_t>(middle));
  result.scales.resize(rows * result.groups);
  for (Index index = 0; index < rows * result.groups; ++index) {
    const Index column = index % result.groups * grouping.group;
    const auto group =
        weights.subspan(index / result.groups * columns + column, std::min(grouping.group, columns - column));
    const auto [scale, zero] =
        grouping.has_offsets ? choose_scale_and_zero(group, middle) : std::pair(choose_scale(group, grouping), 0.0F);
    result.scales[index] = scale;
    if (grouping.has_offsets) result.zeros.push_back(static_cast<std::uint8_t>(zero + middle));
    const float inverse = inverse_of(scale);
    std::uint8_t* codes = &result.codes[index * grouping.group];
    for (std::size_t i = 0; i < group.size(); ++i) {
      codes[i] = static_cast<std::uint8_t>(level_of(group[i], inverse, middle, zero) + middle);
    }
  }
  return result;
}

void dequantize(const QuantizedRows& rows, Index columns, Grouping grouping, std::span<float> out) {
  for (Index index = 0; index < std::ssize(out) / columns * rows.groups; ++index) {
    const Index column = index % rows.groups * grouping.group;
    const int zero = grouping.has_zeros ? rows.zeros[index] : grouping.middle();
    const float offset = rows.offsets.empty() ? 0 : rows.offsets[index];
    const float scale = rows.scales[index];
    const std::uint8_t* codes = &rows.codes[index * grouping.group];
    float* values = &out[index / rows.groups * columns + column];
    for (Index i = 0; i < std::min(grouping.group, columns - column); ++i)
      values[i] = scale * static_cast<float>(codes[i] - zero) + offset;
  }
}

void QuantizedRows::append(const QuantizedRows& more) {
  groups = more.groups;
  codes.insert(codes.end(), more.codes.begin(), more.codes.end());
  scales.insert(scales.end(), more.scales.begin(), more.scales.end());
  zeros.insert(zeros.end(), more.zeros.begin(), more.zeros.end());
  offsets.insert(offsets.end(), more.offsets.begin(), more.offsets.end());
}

}  // namespace gloam
