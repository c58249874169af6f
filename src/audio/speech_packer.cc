#include "audio/speech_packer.h"

#include <ranges>

namespace gloam {
namespace {

// Silero's own thresholds for the start of speech and for its end.
constexpr float kOnset = 0.5F;
constexpr float kOffset = 0.35F;
constexpr float kSure = 0.97F;

// In steps of 32 ms.
constexpr Index kShortestSpeech = 5;
constexpr Index kShortestPause = 5;
constexpr Index kLeastSureSteps = 6;
constexpr Index kPadding = 30;  // Kept on each side of speech, since the detector misses soft starts and ends.

// Live sound is cut at a pause of so many steps. The less has been said, the likelier it is that the speaker only
// hesitates.
Index pause_that_settles(Index said) {
  return said >= 3 * kSampleRate ? kShortestPause : said >= kSampleRate / 2 ? 10 : 22;
}
constexpr Index kLongestLiveSamples = 15 * kSampleRate;

// Models mishear a scrap of sound, so a cut leaves at least this much after it.
constexpr Index kShortestTail = 2 * kSampleRate;

// A passage is an unbroken part of the recording. A short, doubtful one is usually a note of music or a knock, and
// would draw the words of real speech onto itself. Where there is nothing else, the recogniser decides.
Piece without_doubtful_passages(const Piece& piece) {
  Piece kept;
  for (Index first = 0, end = 1; first < std::ssize(piece.steps); ++end) {
    if (end < std::ssize(piece.steps) && piece.steps[end].origin == piece.steps[end - 1].origin + kStepSamples)
      continue;
    Piece passage = piece.part(std::exchange(first, end) * kStepSamples, end * kStepSamples);
    passage.believe_if_long();
    if (!passage.is_sure_between(0, passage.size())) continue;
    kept.samples.insert(kept.samples.end(), passage.samples.begin(), passage.samples.end());
    kept.steps.insert(kept.steps.end(), passage.steps.begin(), passage.steps.end());
  }
  return kept.steps.empty() ? piece : kept;
}

}  // namespace

void SpeechPacker::add(std::span<const float> samples, std::span<const float> probabilities) {
  for (const float probability : probabilities) {
    const std::size_t count = std::min<std::size_t>(samples.size(), kStepSamples);
    add_step(samples.first(count), probability);
    samples = samples.subspan(count);
  }
}

void SpeechPacker::add_step(std::span<const float> samples, float probability) {
  if (!stretch_start_ && probability >= kOnset) stretch_start_ = position_;
  const bool is_speech = stretch_start_ && probability >= kOffset;
  // A pause that was too short to end the stretch is part of it.
  if (is_speech && speech_steps_ > 0) {
    for (SoundStep& step : held_.steps | std::views::reverse | std::views::take(quiet_steps_)) step.is_speech = true;
  }
  held_.samples.insert(held_.samples.end(), samples.begin(), samples.end());
  held_.steps.push_back({position_, probability, is_speech, is_speech && sure_steps_ >= kLeastSureSteps});
  position_ += std::ssize(samples);
  speech_steps_ += is_speech ? 1 : 0;
  sure_steps_ += probability >= kSure ? 1 : 0;
  quiet_steps_ = is_speech ? 0 : quiet_steps_ + 1;
  if (quiet_steps_ == kShortestPause) close_stretch();
  if (stretch_start_) return;

  const auto backwards = held_.steps | std::views::reverse;
  const Index silent = std::ranges::find_if(backwards, &SoundStep::is_speech) - backwards.begin();
  const Index wanted = silent == std::ssize(held_.steps) ? kPadding : 2 * kPadding;
  for (Index left = silent; left > wanted; --left) drop_step(std::ssize(held_.steps) - kPadding - 1);
}

void SpeechPacker::close_stretch() {
  for (SoundStep& step : held_.steps) {
    if (!stretch_start_ || step.origin < *stretch_start_) continue;
    step.is_speech = step.is_speech && speech_steps_ >= kShortestSpeech;
    step.is_sure = step.is_speech && sure_steps_ >= kLeastSureSteps;
  }
  stretch_start_.reset();
  speech_steps_ = sure_steps_ = 0;
}

void SpeechPacker::drop_step(Index index) {
  held_.steps.erase(held_.steps.begin() + index);
  const auto first = held_.samples.begin() + index * kStepSamples;
  held_.samples.erase(first, first + kStepSamples);
}

void SpeechPacker::finish() {
  close_stretch();
  finished_ = true;
}

Piece SpeechPacker::take(Index cut) {
  for (SoundStep& step : held_.steps) {
    if (stretch_start_ && step.origin >= *stretch_start_) step.is_sure = sure_steps_ >= kLeastSureSteps;
  }
  Piece piece = without_doubtful_passages(held_.part(0, cut));
  held_ = cut < held_.size() ? held_.part(cut, held_.size()) : Piece();
  return piece;
}

std::optional<Piece> SpeechPacker::take_full() {
  if (held_.size() > kWindowSamples + (finished_ ? 0 : kShortestTail)) {
    const Piece ahead = held_.part(0, kWindowSamples + kShortestTail);
    return take(ahead.best_pause(kWindowSamples / 2, std::min(kWindowSamples, ahead.size() - kShortestTail)));
  }
  if (!finished_ || held_.speech_between(0, held_.size()) == 0) return std::nullopt;
  return take(held_.size());
}

std::optional<Piece> SpeechPacker::take_settled() {
  if (held_.size() > kWindowSamples) return take_full();
  Index cut = 0;
  Index said = 0;
  Index pause = 0;
  for (Index index = 0; index < std::ssize(held_.steps); ++index) {
    const bool is_speech = held_.steps[index].is_speech;
    said += is_speech ? kStepSamples : 0;
    pause = is_speech ? 0 : pause + 1;
    if (said > 0 && pause == pause_that_settles(said)) cut = (index + 1 - pause / 3) * kStepSamples;
  }
  if (cut == 0 && held_.size() > kLongestLiveSamples)
    cut = held_.best_pause(held_.size() / 2, held_.size() - kSampleRate);
  return cut > 0 ? std::optional(take(cut)) : std::nullopt;
}

}  // namespace gloam
