#include "tasks/engine.h"

#include "base/error.h"
#include "base/system.h"
#include "models/speech_encoder.h"

namespace gloam {

Engine::Engine(const OpenModel& model, const EngineOptions& options, Watcher& watcher)
    : facts_(model.facts()),
      pool_(options.threads > 0 ? options.threads : default_thread_count()),
      log_mel_(facts_.mel_bins),
      programs_(load_programs(model, options, pool_, watcher)),
      decoder_(programs_.embedding.get(), *programs_.decoder, facts_.tokens, facts_.context) {}

Matrix Engine::hear(std::span<const float> samples, Watcher& watcher, const Tracer& tracer) {
  if (!programs_.encoder) fail<UsageError>("a {} takes no audio", facts_.architecture);
  const Matrix features = log_mel_.compute(samples, pool_);
  if (tracer) tracer("input_features", features.values, features.channels);
  const Sequence window{{Feed(features)}};
  programs_.encoder->run({&window, 1}, watcher, tracer);
  const Rows output = programs_.encoder->output(0);
  if (output.count() != kWindowFrames / facts_.frames_per_audio_row)
    fail("the encoder gives {} rows for 30 s, which is not this model's rate", output.count());
  if (facts_.family == Family::kWhisper) return {output.values, output.channels};
  // GLM-ASR's encoder must see the padding, but its decoder is given only the rows of real sound.
  const Index frames = round_up(ceil_div(std::ssize(samples), kHopSamples), kStemStride);
  return {output.values.first(frames / facts_.frames_per_audio_row * output.channels), output.channels};
}

}  // namespace gloam
