#include "generate/sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>

namespace gloam {
namespace {

// A million tokens this far below the best would together change a sum by less than a float resolves.
constexpr float kNegligibleLogit = -30;

}  // namespace

float maximum(std::span<const float> values) {
  // Independent lanes, so that the compiler may use vectors.
  constexpr std::size_t kLanes = 16;
  std::array<float, kLanes> highest;
  highest.fill(-std::numeric_limits<float>::infinity());
  const std::size_t whole = values.size() / kLanes * kLanes;
  for (std::size_t start = 0; start < whole; start += kLanes) {
    for (std::size_t lane = 0; lane < kLanes; ++lane) highest[lane] = std::max(highest[lane], values[start + lane]);
  }
  for (const float value : values.subspan(whole)) highest[0] = std::max(highest[0], value);
  int invalid = 0;
  for (const float value : values) invalid |= static_cast<int>(std::isnan(value));
  return invalid != 0 ? std::numeric_limits<float>::quiet_NaN() : std::ranges::max(highest);
}

float log_sum_exp(std::span<const float> values) {
  const float highest = maximum(values);
  if (!std::isfinite(highest)) return highest;
  double sum = 0;
  for (const float value : values) {
    if (value - highest > kNegligibleLogit) sum += std::exp(value - highest);
  }
  return highest + static_cast<float>(std::log(sum));
}

Sampler::Uniform seeded_uniform(std::uint64_t seed) {
  // The engine's output is fixed by the standard, while a distribution's is not.
  return [random = std::mt19937_64(seed)]() mutable { return static_cast<double>(random() >> 11) * 0x1p-53; };
}

Sampler::Sampler(const Sampling& settings) : Sampler(settings, seeded_uniform(settings.seed)) {}

TokenId Sampler::choose(std::span<const float> logits) {
  TokenId choice = 0;
  if (settings_.temperature <= 0) {
    choice = static_cast<TokenId>(std::ranges::find(logits, maximum(logits)) - logits.begin());
  } else {
    weigh(logits, settings_.temperature);
    keep_most_likely();
    choice = draw();
  }
  if (!settings_.repetition || settings_.repetition->window == 0) return choice;
  const auto [window, threshold] = *settings_.repetition;
  if (static_cast<double>(std::ranges::count(recent_, choice)) >= static_cast<double>(window) * threshold) {
    weigh(logits, 1);
    choice = draw();
  }
  if (std::ssize(recent_) == window) recent_.pop_front();
  return recent_.emplace_back(choice);
}

void Sampler::weigh(std::span<const float> logits, float temperature) {
  const float highest = maximum(logits);
  candidates_.clear();
  candidates_.reserve(logits.size());
  for (TokenId id = 0; id < std::ssize(logits); ++id) {
    const float scaled = (logits[id] - highest) / temperature;
    if (scaled > kNegligibleLogit) candidates_.push_back({std::exp(scaled), id});
  }
}

double Sampler::total_weight() const {
  double total = 0;
  for (const Candidate& candidate : candidates_) total += candidate.weight;
  return total;
}

TokenId Sampler::draw() {
  double left = uniform_() * total_weight();
  for (const Candidate& candidate : candidates_) {
    left -= candidate.weight;
    if (left < 0) return candidate.id;
  }
  return candidates_.back().id;
}

void Sampler::keep_most_likely() {
  const auto likelier = [](Candidate a, Candidate b) {
    return a.weight != b.weight ? a.weight > b.weight : a.id < b.id;
  };
  const double of_all = settings_.repetition ? total_weight() : 0;
  if (settings_.top_k > 0 && settings_.top_k < std::ssize(candidates_)) {
    std::ranges::partial_sort(candidates_, candidates_.begin() + settings_.top_k, likelier);
    candidates_.resize(settings_.top_k);
  }
  if (settings_.top_p >= 1) return;
  double missing = settings_.top_p * (settings_.repetition ? of_all : total_weight());
  // A heap yields the few that are kept without sorting the many that are not. They gather at the end.
  const auto less_likely = [&](Candidate a, Candidate b) { return likelier(b, a); };
  std::ranges::make_heap(candidates_, less_likely);
  auto kept = candidates_.end();
  do {
    std::pop_heap(candidates_.begin(), kept--, less_likely);
    missing -= kept->weight;
  } while (missing > 0 && kept != candidates_.begin());
  candidates_.erase(candidates_.begin(), kept);
  std::ranges::reverse(candidates_);
}

}  // namespace gloam
