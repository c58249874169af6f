#include "core/plain.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace gloam::plain {

double dot(std::span<const float> a, std::span<const float> b) {
  double sum = 0;
  for (std::size_t i = 0; i < a.size(); ++i) sum += double{a[i]} * b[i];
  return sum;
}

double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::kGelu:
      return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Activation::kGeluTanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::kSilu:
      return x / (1 + std::exp(-x));
    case Activation::kRelu:
      return std::max(x, 0.0);
    case Activation::kElu:
      return x > 0 ? x : std::expm1(x);
    case Activation::kMish:
      return x * std::tanh(std::log1p(std::exp(x)));
    case Activation::kTanh:
      return std::tanh(x);
    case Activation::kNone:
      break;
  }
  return x;
}

Row normalize(std::span<const float> x, std::span<const float> gain, double epsilon, bool centred) {
  const auto count = static_cast<double>(x.size());
  const double mean = centred ? std::accumulate(x.begin(), x.end(), 0.0) / count : 0;
  double variance = 0;
  for (const float value : x) variance += (value - mean) * (value - mean) / count;
  Row out;
  for (std::size_t i = 0; i < x.size(); ++i) out.push_back((x[i] - mean) / std::sqrt(variance + epsilon) * gain[i]);
  return out;
}

Row rotate(std::span<const float> x, std::span<const float> angles, Pairing pairing) {
  Row out(x.begin(), x.end());
  const std::size_t pairs = angles.size() / 2;
  for (std::size_t k = 0; k < pairs; ++k) {
    const std::size_t a = pairing == Pairing::kHalves ? k : 2 * k;
    const std::size_t b = pairing == Pairing::kHalves ? k + pairs : 2 * k + 1;
    out[a] = double{x[a]} * angles[k] - double{x[b]} * angles[pairs + k];
    out[b] = double{x[b]} * angles[k] + double{x[a]} * angles[pairs + k];
  }
  return out;
}

Row attend(std::span<const float> query, const Matrix& keys, const Matrix& values, Index visible) {
  Row scores;
  for (Index key = 0; key < visible; ++key) {
    scores.push_back(dot(query, {keys.row(key), query.size()}) / std::sqrt(query.size()));
  }
  const double highest = std::ranges::max(scores);
  double total = 0;
  for (double& score : scores) total += score = std::exp(score - highest);
  Row out(values.channels);
  for (Index key = 0; key < visible; ++key) {
    for (Index c = 0; c < values.channels; ++c) out[c] += scores[key] / total * values.row(key)[c];
  }
  return out;
}

std::vector<float> through_bf16(std::span<const float> values) {
  std::vector<float> out;
  for (const float value : values) out.push_back(from_bf16(to_bf16(value)));
  return out;
}

std::vector<float> through_int8(std::span<const float> values, Index group, bool bounds_pairs, float largest_code) {
  std::vector<float> out;
  for (Index start = 0; start < std::ssize(values); start += group) {
    const auto part = values.subspan(start, std::min(group, std::ssize(values) - start));
    float largest = std::abs(std::ranges::max(part, {}, [](float value) { return std::abs(value); }));
    for (std::size_t i = 1; bounds_pairs && i < part.size(); i += 2)
      largest = std::max(largest, std::abs(part[i - 1] + part[i]));
    const float scale = largest / largest_code;
    for (const float value : part) out.push_back(scale == 0 ? 0 : std::nearbyint(value * (1 / scale)) * scale);
  }
  return out;
}

}  // namespace gloam::plain
