#include "weights/derived.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace gloam {

Weight weight_by_rows(std::string name, Index rows, Index columns,
                      std::function<void(Index index, std::span<float> row)> fill) {
  return {std::move(name), rows, columns, [columns, fill = std::move(fill)](Index first, std::span<float> out) {
            for (Index at = 0; at < std::ssize(out); at += columns)
              fill(first + at / columns, out.subspan(at, columns));
          }};
}

Weight rows_of(const Weight& weight, Index first, Index count) {
  return {fmt::format("{}[{}:{}]", weight.name, first, first + count), count, weight.columns,
          [weight, first](Index row, std::span<float> out) { weight.read(first + row, out); }};
}

Weight columns_of(const Weight& weight, Index first, Index count) {
  return weight_by_rows(fmt::format("{}[:,{}:{}]", weight.name, first, first + count), weight.rows, count,
                        [weight, first](Index index, std::span<float> row) {
                          std::copy_n(weight.read_rows(index, 1).begin() + first, row.size(), row.begin());
                        });
}

Weight stacked(std::string name, std::vector<Weight> parts) {
  Index rows = 0;
  for (const Weight& part : parts) rows += part.rows;
  const Index columns = parts[0].columns;
  return {std::move(name), rows, columns, [parts = std::move(parts)](Index first, std::span<float> out) {
            for (const Weight& part : parts) {
              const Index count = std::clamp<Index>((part.rows - first) * part.columns, 0, std::ssize(out));
              if (count > 0) part.read(first, out.first(count));
              out = out.subspan(count);
              first = std::max<Index>(first - part.rows, 0);
            }
          }};
}

Weight joined(std::string name, std::vector<Weight> parts) {
  Index columns = 0;
  for (const Weight& part : parts) columns += part.columns;
  const Index rows = parts[0].rows;
  return weight_by_rows(std::move(name), rows, columns, [parts = std::move(parts)](Index index, std::span<float> row) {
    for (const Weight& part : parts) {
      part.read(index, row.first(part.columns));
      row = row.subspan(part.columns);
    }
  });
}

Weight with_lengths(const Weight& direction, const Weight& lengths) {
  return {direction.name, direction.rows, direction.columns, [direction, lengths](Index first, std::span<float> out) {
            direction.read(first, out);
            for (const float length : lengths.read_rows(first, std::ssize(out) / direction.columns)) {
              const std::span<float> row = out.first(direction.columns);
              const double norm = std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0));
              for (float& value : row) value = static_cast<float>(value * (length / norm));
              out = out.subspan(direction.columns);
            }
          }};
}

Weight as_phases(const Weight& transposed, Index kernel, Index stride, Index taps) {
  const Index inputs = transposed.rows;
  const Index outputs = transposed.columns / kernel;
  const auto read = [=](Index first, std::span<float> out) {
    const std::vector<float> stored = transposed.read_all();
    auto next = out.begin();
    for (Index row = first; next != out.end(); ++row) {
      for (Index tap = 0; tap < taps; ++tap) {
        const Index place = row / outputs + (kernel - stride) / 2 - stride * (tap - taps / 2);
        for (Index input = 0; input < inputs; ++input)
          *next++ = place < 0 || place >= kernel ? 0 : stored[(input * kernel + place) * outputs + row % outputs];
      }
    }
  };
  return {transposed.name, stride * outputs, taps * inputs, read};
}

}  // namespace gloam
