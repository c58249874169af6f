#include "tasks/engine.h"

#include "backends/cpu/backend.h"
#include "base/error.h"
#include "base/system.h"
#include "generate/scheduler.h"
#include "models/speech_encoder.h"

namespace gloam {
namespace {

constexpr Index kProcessBytes = 100'000'000;  // Libraries, the tokenizer and audio buffers.

void expect_enough_memory(const OpenModel& model, Precision precision) {
  const Index available = available_memory();
  const Index needed = model.memory_needed(precision, 1);
  if (needed <= available) return;
  std::string remedy = "Free some memory, or choose a smaller model";
  for (const Precision lower : {Precision::kInt4, Precision::kInt8, Precision::kBf16}) {
    if (const Index less = model.memory_needed(lower, 1); less <= available) {
      remedy = fmt::format("With --precision {} it needs {}", name_of(lower), format_bytes(less));
    }
  }
  fail("{} needs {} of memory at {}, but only {} is available. {}", model.folder().string(), format_bytes(needed),
       name_of(precision), format_bytes(available), remedy);
}

}  // namespace

OpenModel::OpenModel(const fs::path& folder) : checkpoint_(folder), model_(describe_model(checkpoint_)) {}

Index OpenModel::memory_needed(Precision precision, Index sequences) const {
  const Index positions = std::min(facts().context, BatchLimits().prompt_rows);
  Index bytes = kProcessBytes;
  for (const Graph* graph : model_.graphs()) {
    const bool is_encoder = model_.encoder && graph == &*model_.encoder;
    const Index audio_rows = model_.encoder ? kWindowFrames / facts().frames_per_audio_row : 0;
    const cpu::MemoryNeed need =
        cpu::memory_need(*graph, precision, {is_encoder ? kWindowFrames : positions, audio_rows});
    bytes += need.weights + need.working + sequences * (need.cache_per_sequence + positions * need.cache_per_position);
  }
  return bytes;
}

Engine::Engine(const OpenModel& model, const EngineOptions& options, Watcher& watcher)
    : facts_(model.facts()),
      pool_(options.threads > 0 ? options.threads : default_thread_count()),
      log_mel_(facts_.mel_bins) {
  if (options.device != "cpu") fail<UsageError>("there is no device {:?}; this build has: cpu", options.device);
  expect_enough_memory(model, options.precision);
  const cpu::PackedCache cache{gloam_cache_folder() / "packed", fs::canonical(model.folder()),
                               model.checkpoint().stamp()};
  const auto compile = [&](const Graph& graph) {
    return cpu::compile(graph, options.precision, cache, pool_, watcher);
  };
  const Model& graphs = model.model();
  if (graphs.encoder) encoder_ = compile(*graphs.encoder);
  if (graphs.embedding) embedding_ = compile(*graphs.embedding);
  decoder_program_ = compile(graphs.decoder);
  decoder_ = std::make_unique<Decoder>(embedding_.get(), *decoder_program_, facts_.tokens, facts_.context);
}

Matrix Engine::hear(std::span<const float> samples, Watcher& watcher, const Tracer& tracer) {
  if (!encoder_) fail<UsageError>("a {} takes no audio", facts_.architecture);
  const Matrix features = log_mel_.compute(samples, pool_);
  if (tracer) tracer("input_features", features.values, features.channels);
  const Sequence window{{Feed(features)}};
  encoder_->run({&window, 1}, watcher, tracer);

  const std::span<const float> output = encoder_->output(0);
  const Index channels = std::ssize(output) / (kWindowFrames / facts_.frames_per_audio_row);
  if (facts_.family == Family::kWhisper) return {output, channels};
  // GLM-ASR's encoder must see the padding, but its decoder is given only the rows of real sound.
  const Index frames = round_up(ceil_div(std::ssize(samples), kHopSamples), kStemStride);
  return {output.first(frames / facts_.frames_per_audio_row * channels), channels};
}

}  // namespace gloam
