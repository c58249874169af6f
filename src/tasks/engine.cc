#include "tasks/engine.h"

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "generate/scheduler.h"
#include "models/speech_encoder.h"

namespace gloam {

namespace {

constexpr Index kMostPromptRows = 8192;

}  // namespace

Engine::Engine(const OpenModel& model, const EngineOptions& options, Watcher& watcher)
    : model_(model),
      facts_(model.facts()),
      precision_(options.precision.value_or(kDefaultPrecision)),
      budget_(memory_budget(model, options)),
      pool_(thread_count(options.threads)),
      log_mel_(facts_.mel_bins),
      programs_(load_programs(model, options, pool_, watcher)),
      drafter_(programs_.draft ? std::make_unique<Drafter>(*programs_.draft, options.draft_depth) : nullptr),
      decoder_(programs_.embedding.get(), *programs_.decoder, facts_.tokens, facts_.context, drafter_.get()) {}

Index Engine::prompt_rows(Index length) const {
  if (!model_.streams_experts()) return BatchLimits().prompt_rows;
  const cpu::MemoryNeed need = model_.memory_need(precision_, kMostPromptRows);
  const Index least = model_.memory_needed(precision_, 1);
  const Index longer_cache = std::max<Index>(length - BatchLimits().prompt_rows, 0) * need.cache_per_position;
  if (longer_cache > std::max<Index>(budget_ - least, 0)) {
    fail("a context of {} tokens needs {} of memory; raise --memory, or shorten it", length,
         format_bytes(least + longer_cache));
  }
  const Index spare = budget_ - least - longer_cache;
  return std::clamp(spare / 2 / ceil_div(need.working, kMostPromptRows), kFewestPromptRows, kMostPromptRows);
}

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
