#include "tasks/transcribe/transcriber.h"

#include "tasks/model_tokenizer.h"

namespace gloam {
namespace {

std::unique_ptr<Protocol> protocol_of(const OpenModel& model, const Tokenizer& tokenizer) {
  const std::optional<AudioFacts>& audio = model.facts().audio;
  return audio && audio->writes_timestamps ? whisper_protocol(model, tokenizer) : glm_asr_protocol(model, tokenizer);
}

}  // namespace

Transcriber::Transcriber(const OpenModel& model, const LoadOptions& load, Watcher& watcher)
    : load_(load),
      tokenizer_(read_tokenizer(model.for_task(Task::kTranscribe))),
      protocol_(protocol_of(model, tokenizer_)),
      engine_(model, load.runtime, watcher),
      batch_(engine_.model().plan().batch_that_fits(load.runtime.batch)),
      scheduler_(engine_.decoder(), {.sequences = std::numeric_limits<Index>::max()}) {
  if (load.aligner.empty() && Aligner::can_use(engine_)) aligner_.emplace(engine_, tokenizer_);
}

Transcriber::AligningModel::AligningModel(const fs::path& path, const RuntimeOptions& options, Watcher& watcher)
    : opened(path), tokenizer(read_tokenizer(opened.for_task(Task::kTranscribe))), engine(opened, options, watcher) {
  if (!Aligner::can_use(engine))
    fail<UsageError>("{} cannot time words; give --aligner a Whisper checkpoint", path.string());
}

void Transcriber::load_aligner(bool is_required, Watcher& watcher) try {
  const ModelSource source = load_.source.beside(load_.aligner.empty() ? kUsualAligner : load_.aligner);
  AligningModel& model = aligning_model_.emplace(locate_model(source, watcher, Task::kTranscribe),
                                                 RuntimeOptions{.threads = load_.runtime.threads}, watcher);
  aligner_.emplace(model.engine, model.tokenizer);
} catch (const Error& error) {
  if (!load_.aligner.empty()) throw;
  if (is_required) fail("word times need the aligner {}, or another in --aligner: {}", kUsualAligner, error.what());
  watcher.warn(fmt::format("word times are only estimates, since the aligner is not at hand: {}", error.what()));
}

Helpers Transcriber::helpers_for(const TranscribeOptions& options, Watcher& watcher) {
  const int threads = load_.runtime.threads;
  Helpers helpers;
  if (options.detects_speech) helpers.detector = detector_ ? &*detector_ : &detector_.emplace(threads, watcher);
  if (options.needs_words() && !aligner_) load_aligner(options.word_times || !options.script.empty(), watcher);
  helpers.aligner_is_recogniser = !aligning_model_;
  // What an earlier recording needed must not change this one's result.
  if (aligner_ && (options.needs_words() || helpers.aligner_is_recogniser)) helpers.aligner = &*aligner_;
  if (options.speakers.mode == SpeakerChoice::Mode::kByVoice)
    helpers.speaker_encoder =
        speaker_encoder_ ? &*speaker_encoder_ : &speaker_encoder_.emplace(load_.speaker_model, threads, watcher);
  return helpers;
}

RecordingSummary Transcriber::transcribe(AudioSource& source, const std::string& name, const TranscribeOptions& options,
                                         const SegmentSink& on_segment, Watcher& watcher) {
  const std::unique_ptr<Transcription> transcription = begin(source, name, options, on_segment, watcher);
  while (transcription->advance()) watcher.poll();
  return transcription->summary();
}

std::unique_ptr<Transcription> Transcriber::begin(AudioSource& source, const std::string& name,
                                                  const TranscribeOptions& options, SegmentSink on_segment,
                                                  Watcher& watcher) {
  options.check();
  Recogniser recogniser{
      .hear = [this, &watcher](std::span<const float> samples) { return engine_.hear(samples, watcher); },
      .scheduler = scheduler_,
      .protocol = protocol_->for_recording(options, watcher),
      .hot_words = {options.hot_words, tokenizer_},
      .batch = std::max<Index>(batch_ / options.beams, 1),
      .in_waves = load_.runtime.one_stage_at_a_time};
  return std::make_unique<Transcription>(std::move(recogniser), helpers_for(options, watcher), options, source, name,
                                         std::move(on_segment), watcher);
}

}  // namespace gloam
