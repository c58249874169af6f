// The few plain types that every layer shares.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace gloam {

// Counts, sizes and positions. Signed, so that differences behave, and wide, so that products do.
using Index = std::int64_t;

using TokenId = std::int32_t;
using Tokens = std::vector<TokenId>;

constexpr Index ceil_div(Index value, Index divisor) { return (value + divisor - 1) / divisor; }
constexpr Index round_up(Index value, Index multiple) { return ceil_div(value, multiple) * multiple; }

// Rows of floats, row-major.
struct Matrix {
  Index rows = 0;
  Index channels = 0;
  std::vector<float> values;

  Matrix() = default;
  Matrix(Index rows, Index channels) : rows(rows), channels(channels), values(rows * channels) {}
  Matrix(std::span<const float> source, Index channels)
      : rows(std::ssize(source) / channels), channels(channels), values(source.begin(), source.end()) {}

  float* row(Index index) { return values.data() + index * channels; }
  const float* row(Index index) const { return values.data() + index * channels; }
};

// Joins lambdas into one visitor for std::visit.
template <class... Cases>
struct Overloaded : Cases... {
  using Cases::operator()...;
};

}  // namespace gloam
