#include "tasks/transcribe/transcriber.h"

#include "base/error.h"
#include "base/system.h"

namespace gloam {
namespace {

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
    : language_(options.chosen_language()),
      batch_(batch_that_fits(model, engine_options, options.batch)),
      max_tokens_(options.max_tokens),
      in_waves_(engine_options.one_stage_at_a_time),
      tokenizer_(read_recogniser_tokenizer(model)),
      protocol_(model.facts().family == Family::kWhisper ? whisper_protocol(model, tokenizer_)
                                                         : glm_asr_protocol(model, tokenizer_)),
      hot_words_(options.hot_words, tokenizer_),
      engine_(model, engine_options, watcher) {}

RecordingSummary Transcriber::transcribe(AudioSource& source, const std::string& name, const SegmentSink& on_segment,
                                         Watcher& watcher) {
  protocol_->begin(language_, watcher);
  const auto hear = [&](std::span<const float> samples) { return engine_.hear(samples, watcher); };
  Transcription transcription({hear, engine_.decoder(), *protocol_, hot_words_, batch_, max_tokens_, in_waves_}, name,
                              watcher);
  const Index samples = transcription.run(source, on_segment);
  const Language* language = protocol_->language();
  return {seconds_of(samples), std::string(language != nullptr ? language->name : "unknown")};
}

}  // namespace gloam
