#include "audio/downmix.h"

#include <algorithm>
#include <numeric>

namespace gloam {
namespace {

// Unrelated channels add their energies. A sum with less than this share of that has cancelled.
constexpr double kCancelledShare = 0.25;

}  // namespace

void downmix(std::span<const float> interleaved, Index channels, std::vector<float>& mono) {
  const Index frames = std::ssize(interleaved) / channels;
  const Index first = std::ssize(mono);
  std::vector<double> energies(channels);
  double sum_energy = 0;
  for (Index frame = 0; frame < frames; ++frame) {
    float sum = 0;
    for (Index channel = 0; channel < channels; ++channel) {
      const float sample = interleaved[frame * channels + channel];
      energies[channel] += sample * sample;
      sum += sample;
    }
    sum_energy += sum * sum;
    mono.push_back(sum / static_cast<float>(channels));
  }
  if (sum_energy >= kCancelledShare * std::accumulate(energies.begin(), energies.end(), 0.0)) return;

  // Not simply the strongest: that would hop between two equal channels, and flip the polarity each time.
  const double strong = std::ranges::max(energies) / 2;
  const Index channel =
      std::ranges::find_if(energies, [&](double energy) { return energy >= strong; }) - energies.begin();
  for (Index frame = 0; frame < frames; ++frame) mono[first + frame] = interleaved[frame * channels + channel];
}

}  // namespace gloam
