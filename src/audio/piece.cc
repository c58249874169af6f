#include "audio/piece.h"

#include <cmath>
#include <numeric>

#include "audio/loudness.h"

namespace gloam {
namespace {

constexpr Index kScrapSamples = kSampleRate / 2;
constexpr Index kClearPauseSteps = 6;
constexpr Index kLongSpeech = 3 * kSampleRate / 2;
constexpr double kJumpDecibels = 25;

using Span = std::pair<Index, Index>;

// The runs of steps between two positions that are speech, or that are not.
std::vector<Span> runs_of(bool speech, const Piece& piece, Index from, Index to) {
  std::vector<Span> runs;
  for (Index at = from; at < to;) {
    const Index next = std::min(to, (at / kStepSamples + 1) * kStepSamples);
    if (piece.step_at(at).is_speech == speech) {
      if (runs.empty() || runs.back().second != at) runs.emplace_back(at, at);
      runs.back().second = next;
    }
    at = next;
  }
  return runs;
}

Index length_of(const Span& span) { return span.second - span.first; }

}  // namespace

Piece Piece::part(Index from, Index to) const {
  const Index first = from / kStepSamples;
  const Index end = to >= size() ? std::ssize(steps) : to / kStepSamples;
  return {{samples.begin() + first * kStepSamples, samples.begin() + std::min(size(), end * kStepSamples)},
          {steps.begin() + first, steps.begin() + end}};
}

Index Piece::speech_between(Index from, Index to) const {
  Index count = 0;
  for (const Span& run : runs_of(true, *this, from, std::min(to, size()))) count += length_of(run);
  return count;
}

bool Piece::is_sure_between(Index from, Index to) const {
  return std::ranges::any_of(runs_of(true, *this, from, to),
                             [&](const Span& run) { return step_at(run.first).is_sure; });
}

void Piece::believe_if_long() {
  if (is_sure_between(0, size()) || speech_between(0, size()) < kLongSpeech) return;
  for (SoundStep& step : steps) step.is_sure = step.is_speech;
}

Span Piece::speech_within(Index from, Index to) const {
  std::vector<Span> runs = runs_of(true, *this, from, to);
  if (runs.size() > 1 && runs.front().first == from && from > 0 && step_at(from - kStepSamples).is_speech &&
      length_of(runs.front()) < kScrapSamples)
    runs.erase(runs.begin());
  if (runs.size() > 1 && runs.back().second == to && to < size() && step_at(to + kStepSamples).is_speech &&
      length_of(runs.back()) < kScrapSamples)
    runs.pop_back();
  return runs.empty() ? Span(from, to) : Span(runs.front().first, runs.back().second);
}

Index Piece::best_pause(Index from, Index to) const {
  // A longer pause is more likely to end a sentence, but a later one fills the window better.
  const auto merit = [&](const Span& pause) { return std::min(length_of(pause), kSampleRate / 2) + pause.first / 30; };
  std::vector<Span> pauses = runs_of(false, *this, from, to);
  std::erase_if(pauses, [](const Span& pause) { return length_of(pause) < kClearPauseSteps * kStepSamples; });
  if (pauses.empty()) return Loudness(samples).quietest_point(from, to);
  const Span best = std::ranges::max(pauses, {}, merit);
  return best.first + length_of(best) / 2;
}

std::optional<Index> Piece::jump_in_level() const {
  std::vector<Span> runs = runs_of(true, *this, 0, size());
  std::erase_if(runs, [](const Span& run) { return length_of(run) < kScrapSamples; });
  const auto decibels = [&](const Span& run) {
    const auto first = samples.begin() + run.first;
    return 10 * std::log10(std::inner_product(first, first + length_of(run), first, 1e-12) /
                           static_cast<double>(length_of(run)));
  };
  std::optional<Index> place;
  double most = kJumpDecibels;
  for (std::size_t i = 1; i < runs.size(); ++i) {
    const double jump = std::abs(decibels(runs[i]) - decibels(runs[i - 1]));
    if (jump < most) continue;
    most = jump;
    place = std::midpoint(runs[i - 1].second, runs[i].first);
  }
  return place;
}

std::pair<double, double> Piece::in_recording(Index from, Index to) const {
  const auto origin = [&](Index position) {
    position = std::clamp<Index>(position, 0, size() - 1);
    return step_at(position).origin + position % kStepSamples;
  };
  return {seconds_of(origin(from)), seconds_of(to > from ? origin(to - 1) + 1 : origin(from))};
}

}  // namespace gloam
