#include "tools/trace.h"

#include <algorithm>

#include "base/error.h"
#include "tasks/engine.h"
#include "tasks/speak/voice_features.h"

namespace gloam {
namespace {

void append_rows(Matrix& matrix, std::span<const float> values, Index channels) {
  matrix.channels = channels;
  matrix.rows += std::ssize(values) / channels;
  matrix.values.insert(matrix.values.end(), values.begin(), values.end());
}

bool cross_attends(const ModelFacts& facts) { return facts.audio && facts.audio->cross_attends(); }

Matrix hear_windows(Engine& engine, const ModelFacts& facts, AudioSource& audio, Watcher& watcher,
                    const Tracer& tracer) {
  Matrix rows;
  std::vector<float> window(kWindowSamples);
  while (const Index count = audio.read(window)) {
    if (cross_attends(facts) && rows.rows > 0) fail("Whisper takes at most 30 s of audio in a trace");
    if (rows.rows > facts.context) fail("the audio is longer than the model's context of {} tokens", facts.context);
    const Tensor heard = engine.hear(std::span(window).first(count), watcher, tracer);
    append_rows(rows, Feed(heard).on_host(), heard.channels);
  }
  return rows;
}

std::map<std::string, Matrix> trace_tokens(const OpenModel& model, const RuntimeOptions& options, const Tokens& ids,
                                           AudioSource* audio, Watcher& watcher) {
  const ModelFacts& facts = model.facts();
  if (ids.empty() || std::ssize(ids) > facts.context)
    fail<UsageError>("--ids must give from 1 to {} ids", facts.context);
  if (cross_attends(facts) && audio == nullptr) fail<UsageError>("Whisper needs --audio");

  std::map<std::string, Matrix> traced;
  const Tracer tracer = [&](const std::string& name, std::span<const float> values, Index channels) {
    append_rows(traced[name], values, channels);
  };
  Engine engine(model, options, watcher);
  const Matrix rows = audio != nullptr ? hear_windows(engine, facts, *audio, watcher, tracer) : Matrix();
  if (const auto placeholder = facts.tokens.audio_placeholder) {
    if (const Index count = std::ranges::count(ids, *placeholder); count != rows.rows) {
      fail("the ids hold {} audio placeholders (id {}), but the audio gives {} rows", count, *placeholder, rows.rows);
    }
    if (audio != nullptr) traced["audio_features"] = rows;  // Without those of the padding.
  }
  const Tensor audio_rows(rows);
  const auto cache = engine.decoder().new_cache();
  Drafter* drafter = engine.decoder().drafter();
  const auto draft_cache = drafter != nullptr ? drafter->new_cache() : nullptr;
  const Index block = engine.model().plan().prompt_rows(std::ssize(ids));
  while (cache->length() < std::ssize(ids)) {
    const Index count = std::min(block, std::ssize(ids) - cache->length());
    const Decoder::Chunk chunk{std::span(ids).first(cache->length() + count), &audio_rows, cache.get(), count};
    engine.decoder().run({&chunk, 1}, watcher, tracer);
    if (drafter == nullptr) continue;
    // Each state goes with the id after it, which the last one lacks.
    const auto next_ids =
        std::span(ids).subspan(draft_cache->length() + 1, std::min(count, std::ssize(ids) - 1 - draft_cache->length()));
    const Sequence sequence{{Feed(next_ids), engine.decoder().states(0).slice(0, std::ssize(next_ids))},
                            draft_cache.get(),
                            std::ssize(next_ids)};
    drafter->program().run({&sequence, 1}, watcher);
    tracer("draft.logits", drafter->program().output(0).values, facts.vocabulary);
  }
  return traced;
}

std::map<std::string, Matrix> trace_voice(const OpenModel& model, const RuntimeOptions& options, const Tokens& ids,
                                          AudioSource* audio, Watcher& watcher) {
  constexpr Index kMostWindows = 20;
  if (audio == nullptr || !ids.empty()) fail<UsageError>("a trace of GLM-TTS needs --audio, and takes no --ids");
  std::vector<float> samples(kMostWindows * kWindowSamples + 1);
  samples.resize(audio->read(samples));
  if (samples.empty() || std::ssize(samples) > kMostWindows * kWindowSamples)
    fail("a trace of GLM-TTS needs some sound, and takes at most {} s", kMostWindows * kWindowSamples / kSampleRate);

  std::map<std::string, Matrix> traced;
  const Tracer tracer = [&](const std::string& name, std::span<const float> values, Index channels) {
    if (name != "nearness") append_rows(traced["voice." + name], values, channels);  // That is 3 MB for each second.
  };
  LoadedModel loaded(model, options, watcher);
  const Tokens codes = speech_codes(loaded, samples, watcher, tracer);
  traced["voice.codes"] = {std::vector<float>(codes.begin(), codes.end()), 1};
  return traced;
}

}  // namespace

std::map<std::string, Matrix> trace(const OpenModel& model, const RuntimeOptions& options, const Tokens& ids,
                                    AudioSource* audio, Watcher& watcher) {
  if (is_network_file(model.path())) fail<UsageError>("a Piper voice runs whole in ONNX Runtime, so it has no trace");
  return (model.facts().task == Task::kSpeak ? trace_voice : trace_tokens)(model, options, ids, audio, watcher);
}

}  // namespace gloam
