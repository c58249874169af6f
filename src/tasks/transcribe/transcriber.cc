#include "tasks/transcribe/transcriber.h"

#include "base/error.h"
#include "base/system.h"
#include "text/unicode.h"

namespace gloam {
namespace {

// A fault in them should not wait for the weights.
TranscribeOptions checked(const TranscribeOptions& options) {
  options.chosen_language();
  for (const std::string& phrase : options.hot_words) expect_utf8(phrase, "a hot word");
  return options;
}

Tokenizer read_recogniser_tokenizer(const OpenModel& model) {
  if (model.facts().mel_bins == 0) {
    fail<UsageError>("{} is a chat model; use it with `gloam chat`, or transcribe with GLM-ASR or Whisper",
                     model.path().string());
  }
  return model.tokenizer();
}

Index batch_that_fits(const OpenModel& model, const EngineOptions& options, Index batch) {
  // ONNX Runtime is given one sequence at a time, so there a batch saves only reloading.
  if (uses_onnx(model, options)) return options.one_stage_at_a_time ? batch : 1;
  const Precision precision = options.precision.value_or(kDefaultPrecision);
  const Index available = memory_budget(model, options);
  while (batch > 1 && model.memory_needed(precision, batch) > available) batch /= 2;
  return batch;
}

}  // namespace

Transcriber::Transcriber(const OpenModel& model, const EngineOptions& engine_options, const TranscribeOptions& options,
                         Watcher& watcher)
    : options_(checked(options)),
      batch_(batch_that_fits(model, engine_options, options.batch)),
      in_waves_(engine_options.one_stage_at_a_time),
      tokenizer_(read_recogniser_tokenizer(model)),
      protocol_(model.facts().family == Family::kWhisper ? whisper_protocol(model, tokenizer_)
                                                         : glm_asr_protocol(model, tokenizer_)),
      engine_(model, engine_options, watcher),
      scheduler_(engine_.decoder(), {.sequences = std::numeric_limits<Index>::max()}) {}

RecordingSummary Transcriber::transcribe(AudioSource& source, const std::string& name, const SegmentSink& on_segment,
                                         Watcher& watcher) {
  const std::unique_ptr<Transcription> transcription = begin(source, name, options_, on_segment, watcher);
  while (transcription->advance()) watcher.poll();
  return transcription->summary();
}

std::unique_ptr<Transcription> Transcriber::begin(AudioSource& source, const std::string& name,
                                                  const TranscribeOptions& options, SegmentSink on_segment,
                                                  Watcher& watcher) {
  Recogniser recogniser{
      .hear = [this, &watcher](std::span<const float> samples) { return engine_.hear(samples, watcher); },
      .scheduler = scheduler_,
      .protocol = protocol_->for_recording(options.chosen_language(), trim(options.context), watcher),
      .hot_words = {options.hot_words, tokenizer_},
      .batch = batch_,
      .max_tokens = options.max_tokens,
      .in_waves = in_waves_,
      .sampling = options.sampling};
  return std::make_unique<Transcription>(std::move(recogniser), source, name, std::move(on_segment), watcher);
}

}  // namespace gloam
