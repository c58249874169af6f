#include "tasks/engine.h"

#include "base/error.h"
#include "models/layers/speech_encoder.h"

namespace gloam {
namespace {

constexpr Index kLayerDraftDepth = 1;
constexpr Index kModelDraftDepth = 3;
// A dense model's pass is mostly the reading of weights that all its rows share. With experts, each row brings its own.
constexpr double kDenseLookupChance = 0.4;
constexpr double kExpertLookupChance = 0.75;

}  // namespace

Engine::Engine(const OpenModel& model, const RuntimeOptions& options, Watcher& watcher,
               std::unique_ptr<DraftModel> draft_model)
    : draft_model_(std::move(draft_model)),
      model_(model, options, watcher),
      encoder_program_(model.facts().audio ? compile(model.facts().audio->encoder, watcher) : nullptr),
      embedding_program_(compile(kEmbeddingGraph, watcher)),
      decoder_program_(model_.compile(kDecoderGraph, watcher)),
      draft_program_(options.draft_depth != 0 && !draft_model_ ? compile(kDraftGraph, watcher, decoder_program_.get())
                                                               : nullptr),
      drafter_(make_drafter()),
      decoder_(embedding_program_.get(), *decoder_program_, model.facts().tokens, model.facts().context,
               {drafter_.get(), lookup_chance()}) {
  if (const auto& audio = model.facts().audio) log_mel_.emplace(audio->mel_bins);
}

std::unique_ptr<Program> Engine::compile(std::string_view graph, Watcher& watcher, const Program* lender) {
  return model_.facts().graph(graph) != nullptr ? model_.compile(graph, watcher, lender) : nullptr;
}

std::unique_ptr<Drafter> Engine::make_drafter() const {
  const std::optional<Index> depth = model_.options().draft_depth;
  if (draft_model_) {
    const ModelFacts& its = draft_model_->opened.facts();
    return std::make_unique<Drafter>(*draft_model_->decoder, depth.value_or(kModelDraftDepth), its.context,
                                     std::min(its.vocabulary, model_.facts().vocabulary));
  }
  return draft_program_ ? std::make_unique<Drafter>(*draft_program_, depth.value_or(kLayerDraftDepth)) : nullptr;
}

std::optional<double> Engine::lookup_chance() const {
  if (model_.options().draft_depth == 0 || model_.facts().task != Task::kChat ||
      !model_.device().backend().rewinds_caches())
    return std::nullopt;
  return model_.facts().has_experts ? kExpertLookupChance : kDenseLookupChance;
}

Tensor Engine::hear(std::span<const float> samples, Watcher& watcher, const Tracer& tracer) {
  const std::optional<AudioFacts>& audio = model_.facts().audio;
  if (!audio || !log_mel_) fail<UsageError>("a {} takes no audio", model_.facts().architecture);
  const Matrix features = log_mel_->compute(samples, model_.pool());
  if (tracer) tracer("input_features", features.values, features.channels);
  const Sequence window{{Feed(features)}};
  encoder_program_->run({&window, 1}, watcher, tracer);
  const Feed rows = encoder_program_->pass_on(0);
  if (rows.rows != kWindowFrames / audio->frames_per_row)
    fail("the encoder gives {} rows for 30 s, which is not this model's rate", rows.rows);
  if (audio->cross_attends()) return encoder_program_->keep(rows);

  // The encoder must see the padding, but a prompt gets only the rows of real sound.
  const Index frames = round_up(ceil_div(std::ssize(samples), kHopSamples), kStemStride);
  return encoder_program_->keep(rows.slice(0, frames / audio->frames_per_row));
}

}  // namespace gloam
