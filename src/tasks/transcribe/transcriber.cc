#include "tasks/transcribe/transcriber.h"

#include <random>

#include "tasks/model_tokenizer.h"
#include "text/unicode.h"

namespace gloam {
namespace {

std::unique_ptr<Protocol> protocol_of(const OpenModel& model, const Tokenizer& tokenizer) {
  const std::optional<AudioFacts>& audio = model.facts().audio;
  return audio && audio->writes_timestamps ? whisper_protocol(model, tokenizer) : glm_asr_protocol(model, tokenizer);
}

}  // namespace

Transcriber::Transcriber(const OpenModel& model, const RuntimeOptions& options, Watcher& watcher)
    : tokenizer_(read_tokenizer(model.for_task(Task::kTranscribe))),
      protocol_(protocol_of(model, tokenizer_)),
      engine_(model, options, watcher),
      batch_(engine_.model().plan().batch_that_fits(options.batch)),
      scheduler_(engine_.decoder(), {.sequences = std::numeric_limits<Index>::max()}) {}

RecordingSummary Transcriber::transcribe(AudioSource& source, const std::string& name, const TranscribeOptions& options,
                                         const SegmentSink& on_segment, Watcher& watcher) {
  const std::unique_ptr<Transcription> transcription = begin(source, name, options, on_segment, watcher);
  while (transcription->advance()) watcher.poll();
  return transcription->summary();
}

std::unique_ptr<Transcription> Transcriber::begin(AudioSource& source, const std::string& name,
                                                  const TranscribeOptions& options, SegmentSink on_segment,
                                                  Watcher& watcher) {
  Recogniser recogniser{
      .hear = [this, &watcher](std::span<const float> samples) { return engine_.hear(samples, watcher); },
      .scheduler = scheduler_,
      .protocol = protocol_->for_recording(options.language, trim(options.prompt), watcher),
      .hot_words = {options.hot_words, tokenizer_},
      .batch = batch_,
      .max_tokens = options.max_tokens,
      .in_waves = engine_.model().options().one_stage_at_a_time,
      .sampling = {.temperature = options.temperature, .seed = options.seed.value_or(std::random_device()())}};
  return std::make_unique<Transcription>(std::move(recogniser), source, name, std::move(on_segment), watcher);
}

}  // namespace gloam
