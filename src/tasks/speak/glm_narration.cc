#include "tasks/speak/glm_narration.h"

#include <algorithm>
#include <cmath>

#include "audio/voice_spectra.h"
#include "base/error.h"
#include "models/glm_tts/flow.h"
#include "models/glm_tts/speech_tokenizer.h"
#include "text/spoken/pieces.h"

namespace gloam {
namespace {

constexpr Index kFadeSamples = kSpeechRate / 10;
constexpr Index kFramesPerCode = kFramesPerSecond / kCodesPerSecond;

}  // namespace

GlmNarration::GlmNarration(Speaker& speaker, VoiceFeatures voice, const std::string& transcript,
                           std::vector<std::string> pieces, const SpeakOptions& options, SoundSink sink)
    : speaker_(speaker),
      voice_(std::move(voice)),
      pieces_(std::move(pieces)),
      options_(options),
      sink_(std::move(sink)),
      context_(speaker.facts, speaker.encode(spoken_form(transcript) + " "), voice_.codes) {}

GlmNarration::~GlmNarration() {
  if (utterance_) speaker_.scheduler.cancel(utterance_->ticket);
}

bool GlmNarration::advance(Watcher& watcher) {
  if (!use_codes(watcher)) return false;
  speaker_.scheduler.step(watcher);
  return true;
}

bool GlmNarration::use_codes(Watcher& watcher) {
  if (utterance_) {
    Utterance& utterance = *utterance_;
    const Chunking chunk = kChunkings.at(std::min(utterance.chunks_spoken, kChunkings.size() - 1));
    // Other narrations' steps may have brought more than a chunk, and that must not change the sound.
    const Index end = utterance.codes_spoken + chunk.codes;
    if (options_.streaming == Streaming::kChunks &&
        std::ssize(utterance.codes) >= end + (utterance.finish == Finish::kLength ? 1 : 0)) {
      speak(utterance, end, chunk.look_ahead, watcher);
      return true;
    }
    if (!utterance.finish) return true;
    speak(utterance, std::ssize(utterance.codes), 0, watcher);
    if (utterance.finish == Finish::kLength)
      watcher.warn(
          fmt::format("piece {} reached its limit of {} codes, so it may be cut short; try another seed, or check the "
                      "voice's transcript",
                      pieces_done_ + 1, utterance.codes.size()));
    units_made += std::ssize(utterance.codes);
    context_.add(std::move(utterance.text), std::move(utterance.codes));
    utterance_.reset();
    ++pieces_done_;
  }
  watcher.progress("speaking", static_cast<double>(pieces_done_), static_cast<double>(pieces_.size()));
  if (pieces_done_ == pieces_.size()) return false;
  begin_piece();
  return true;
}

void GlmNarration::begin_piece() {
  Utterance& utterance = utterance_.emplace(Utterance{speaker_.encode(pieces_[pieces_done_])});
  units_read += std::ssize(utterance.text);
  const auto bound = [&](double ratio) {
    return std::max<Index>(static_cast<Index>(ratio * static_cast<double>(utterance.text.size())), 1);
  };
  Request request{.prompt = context_.prompt_for(utterance.text),
                  .max_tokens = options_.max_codes > 0 ? options_.max_codes : bound(options_.most_codes_per_token),
                  .sampling = options_.sampling,
                  .prefix = &prefix_};
  request.process_logits = [least = bound(options_.least_codes_per_token)](std::span<const TokenId> generated,
                                                                           Logits& logits) {
    if (std::ssize(generated) < least) logits.forbid(0);  // End-of-audio.
  };
  request.on_token = [&utterance, first = speaker_.facts.first_code](std::span<const TokenId> generated,
                                                                     Logits& /*logits*/) {
    utterance.codes.push_back(generated.back() - first);
    return true;
  };
  request.on_finish = [&utterance](const Generation& generation) { utterance.finish = generation.finish; };
  utterance.ticket = speaker_.scheduler.submit(std::move(request));
}

// Gives the sound that has not been given yet. Unless the piece is finished, that of the last codes is held back.
void GlmNarration::speak(Utterance& utterance, Index codes, Index look_ahead, Watcher& watcher) {
  if (modulation_.rows == 0) modulation_ = speaker_.flow.modulation(voice_, options_.steps, watcher);
  const std::uint64_t seed = options_.sampling.seed;
  FlowHistory* history = options_.streaming == Streaming::kChunks ? &utterance.history : nullptr;
  const Matrix mel = at_speed(speaker_.flow.solve(voice_, modulation_, std::span(utterance.codes).first(codes),
                                                  seeded_noise(seed + 1), watcher, history),
                              options_.speed);
  const std::vector<float> source = speaker_.vocoder.source(mel, seeded_noise(seed + 2), watcher);
  std::vector<float> sound = speaker_.vocoder.filter(mel, source, utterance.samples_given, watcher);

  const std::size_t overlap = std::min(utterance.fading.size(), sound.size());
  for (std::size_t i = 0; i < overlap; ++i)
    sound[i] = std::lerp(utterance.fading[i], sound[i], static_cast<float>(i) / static_cast<float>(overlap));
  if (look_ahead > 0) {
    const auto ahead =
        static_cast<Index>(static_cast<double>(look_ahead * kFramesPerCode * kSpeechHop) / options_.speed);
    const Index given = std::max<Index>(std::ssize(sound) - ahead - kFadeSamples, 0);
    utterance.fading.assign(sound.begin() + given, sound.begin() + std::min(given + kFadeSamples, std::ssize(sound)));
    sound.resize(given);
  }
  utterance.history.unsettled_frames = look_ahead * kFramesPerCode;
  utterance.samples_given += std::ssize(sound);
  utterance.codes_spoken = codes;
  ++utterance.chunks_spoken;
  sink_(sound);
}

}  // namespace gloam
