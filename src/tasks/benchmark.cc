#include "tasks/benchmark.h"

#include <algorithm>
#include <chrono>
#include <random>

#include "backends/cpu/kernels/product.h"

namespace gloam {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

// `work` returns the seconds that count. A first call, which faults the weights in, does not.
template <class Work>
double median_seconds(std::string_view stage, int repeats, Watcher& watcher, const Work& work) {
  std::vector<double> times;
  for (int repeat = 0; repeat <= repeats; ++repeat) {
    watcher.progress(stage, repeat, repeats + 1);
    if (const double seconds = work(); repeat > 0) times.push_back(seconds);
  }
  watcher.progress(stage, 1, 1);
  std::ranges::sort(times);
  return (times[(times.size() - 1) / 2] + times[times.size() / 2]) / 2;
}

}  // namespace

Speeds measure_speeds(const OpenModel& model, const EngineOptions& options, int repeats, Watcher& watcher) {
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
    speeds.encoder_seconds = median_seconds("timing the encoder", repeats, watcher, [&] {
      const auto start = Clock::now();
      audio = engine.hear(noise, watcher);
      return seconds_since(start);
    });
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
  const double prefill_seconds = median_seconds("timing prefill", repeats, watcher, [&] {
    cache->trim(0);
    const auto start = Clock::now();
    run_up_to(speeds.prefill_tokens);
    return seconds_since(start);
  });
  const double decode_seconds = median_seconds("timing decode", repeats, watcher, [&] {
    cache->trim(1);
    const auto start = Clock::now();
    for (Index token = 1; token <= speeds.decode_tokens; ++token) run_up_to(token + 1);
    return seconds_since(start);
  });
  speeds.prefill_tokens_per_second = static_cast<double>(speeds.prefill_tokens) / prefill_seconds;
  speeds.decode_tokens_per_second = static_cast<double>(speeds.decode_tokens) / decode_seconds;
  return speeds;
}

}  // namespace gloam
