#include "generate/sampler.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "base/error.h"

namespace gloam {

Sampler::Uniform seeded_uniform(std::uint64_t seed) {
  // The engine's output is fixed by the standard, while a distribution's is not.
  return [random = std::mt19937_64(seed)]() mutable { return static_cast<double>(random() >> 11) * 0x1p-53; };
}

Sampler::Sampler(const Sampling& settings) : Sampler(settings, seeded_uniform(settings.seed)) {}

TokenId Sampler::choose(Logits& logits) {
  auto [choice, highest] = logits.best();
  if (!std::isfinite(highest)) {
    fail("the model's output is not finite, so its weights are probably damaged; delete them, and download them again");
  }
  if (settings_.temperature > 0) {
    choice = logits.draw({uniform_(), settings_.temperature, settings_.top_k, settings_.top_p,
                          /*top_p_of_all=*/settings_.repetition.has_value(), settings_.min_p});
  }
  if (!settings_.repetition || settings_.repetition->window == 0) return choice;
  const auto [window, threshold] = *settings_.repetition;
  if (static_cast<double>(std::ranges::count(recent_, choice)) >= static_cast<double>(window) * threshold)
    choice = logits.draw({uniform_()});
  if (std::ssize(recent_) == window) recent_.pop_front();
  return recent_.emplace_back(choice);
}

}  // namespace gloam
