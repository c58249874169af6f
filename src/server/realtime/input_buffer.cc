#include "server/realtime/input_buffer.h"

namespace gloam::server {
namespace {

constexpr Index kMostSamples = samples_in(600);
constexpr Index kShortestSpeech = 3 * kStepSamples;  // So that a click interrupts no answer.
constexpr Index kMostStepsAtOnce = 32;
constexpr double kHysteresis = 0.15;  // Speech goes on until its probability is this far below the threshold.
// A turn that has no pause is ended at its first breath after the one, and in any case at the other.
constexpr Index kLongTurn = samples_in(25);
constexpr Index kLongestTurn = samples_in(60);

}  // namespace

void InputBuffer::append(std::string_view bytes, const SessionSettings& settings, TranscriptionService& asr) {
  if (std::exchange(format_, settings.input) != settings.input) converter_ = {format_.rate, kSampleRate};
  const bool is_linear = format_.coding == PcmCoding::kLinear;
  if (std::ssize(samples_) + std::ssize(bytes) / (is_linear ? 2 : 1) * kSampleRate / format_.rate > kMostSamples)
    throw ApiError(400, "the input buffer holds at most ten minutes; commit or clear it", "audio", "audio_too_long");
  const std::string whole = odd_byte_ + std::string(bytes);
  odd_byte_ = whole.substr(is_linear ? whole.size() / 2 * 2 : whole.size());
  std::ranges::copy(converter_.add(from_pcm(whole, format_.coding)), std::back_inserter(samples_));
  if (!settings.turns) return void(judged_ = first_ + std::ssize(samples_));
  while (const Index steps = std::min((first_ + std::ssize(samples_) - judged_) / kStepSamples, kMostStepsAtOnce)) {
    for (const float probability :
         asr.detect_speech(std::span(samples_).subspan(judged_ - first_, steps * kStepSamples), memory_))
      judge_step(probability, *settings.turns);
    if (!is_in_turn_) drop_before(judged_ - speech_samples_ - settings.turns->padding_samples);
  }
}

void InputBuffer::judge_step(float probability, const TurnDetection& turns) {
  judged_ += kStepSamples;
  if (!is_in_turn_) {
    speech_samples_ = probability >= turns.threshold ? speech_samples_ + kStepSamples : 0;
    if (speech_samples_ < kShortestSpeech) return;
    drop_before(judged_ - speech_samples_ - turns.padding_samples);
    is_in_turn_ = true;
    speech_samples_ = silent_samples_ = 0;
    return listener_.on_start(first_);
  }
  const bool is_silent =
      probability < turns.threshold - (silent_samples_ == 0 ? std::min(kHysteresis, turns.threshold / 2) : 0);
  silent_samples_ = is_silent ? silent_samples_ + kStepSamples : 0;
  const Index length = judged_ - first_;
  const Index pause = length > kLongTurn ? std::min(turns.silence_samples, kShortestSpeech) : turns.silence_samples;
  if (length < kLongestTurn && (!is_silent || silent_samples_ < pause)) return;
  std::vector<float> turn(samples_.begin(), samples_.begin() + length);
  drop_before(judged_);
  is_in_turn_ = false;
  listener_.on_stop(judged_, std::move(turn));
}

void InputBuffer::drop_before(Index position) {
  if (position <= first_) return;
  samples_.erase(samples_.begin(), samples_.begin() + (position - first_));
  first_ = position;
}

std::vector<float> InputBuffer::take() {
  judged_ = first_ += std::ssize(samples_);
  is_in_turn_ = false;
  speech_samples_ = 0;
  return std::exchange(samples_, {});
}

}  // namespace gloam::server
