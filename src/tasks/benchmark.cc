#include "tasks/benchmark.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "backends/cpu/kernels/product.h"

namespace gloam {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

// A first call, which faults the weights in, does not count.
template <class Work>
std::optional<double> median_seconds(std::string_view stage, const BenchOptions& bench, Watcher& watcher,
                                     const Work& work) {
  if (std::ranges::count(bench.stages, stage) == 0) return std::nullopt;
  std::vector<double> times;
  for (int repeat = 0; repeat <= bench.repeats; ++repeat) {
    watcher.progress(stage, repeat, bench.repeats + 1);
    const auto start = Clock::now();
    work();
    if (repeat > 0) times.push_back(seconds_since(start));
  }
  watcher.progress(stage, 1, 1);
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

std::optional<double> rate(Index tokens, std::optional<double> seconds) {
  return seconds ? std::optional(static_cast<double>(tokens) / *seconds) : std::nullopt;
}

}  // namespace

Speeds measure_speeds(const OpenModel& model, const EngineOptions& options, const BenchOptions& bench,
                      Watcher& watcher) {
  const ModelFacts& facts = model.facts();
  const auto loading = Clock::now();
  Engine engine(model, options, watcher);
  Speeds speeds{.threads = engine.threads(),
                .instruction_set = cpu::instruction_set(),
                .load_seconds = seconds_since(loading),
                .prefill_tokens = std::min<Index>(512, facts.context),
                .decode_tokens = std::min<Index>(64, facts.context - 1)};

  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): the work is meant to be fixed.
  Matrix audio;
  if (facts.mel_bins > 0) {
    std::vector<float> noise(kWindowSamples);
    for (float& sample : noise) sample = static_cast<float>(random() % 2001) / 1e4F - 0.1F;
    speeds.encoder_seconds = median_seconds("encoder", bench, watcher, [&] { audio = engine.hear(noise, watcher); });
    if (audio.rows == 0 && facts.family == Family::kWhisper) audio = engine.hear(noise, watcher);
  }

  Tokens tokens;
  while (std::ssize(tokens) < speeds.prefill_tokens) {
    const auto token = static_cast<TokenId>(random() % facts.vocabulary);
    tokens.push_back(token == facts.tokens.audio_placeholder ? 0 : token);
  }
  Decoder& decoder = engine.decoder();
  const auto cache = decoder.new_cache();
  const auto run_up_to = [&](Index end) {
    const Decoder::Chunk chunk{std::span(tokens).first(end), &audio, cache.get(), 1};
    decoder.run({&chunk, 1}, watcher);
  };
  const auto prefill = [&] {
    cache->trim(0);
    run_up_to(speeds.prefill_tokens);
  };
  const auto decode = [&] {
    cache->trim(1);
    for (Index token = 1; token <= speeds.decode_tokens; ++token) run_up_to(token + 1);
  };
  speeds.prefill_tokens_per_second = rate(speeds.prefill_tokens, median_seconds("prefill", bench, watcher, prefill));
  speeds.decode_tokens_per_second = rate(speeds.decode_tokens, median_seconds("decode", bench, watcher, decode));
  return speeds;
}

}  // namespace gloam
