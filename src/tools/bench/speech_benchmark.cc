#include "tools/bench/speech_benchmark.h"

#include <algorithm>
#include <chrono>
#include <numeric>

#include "audio/voice_spectra.h"
#include "models/glm_tts/speech_tokenizer.h"
#include "tasks/speak/glm_narration.h"

namespace gloam {
namespace {

constexpr double kVoiceSeconds = 5;
constexpr Index kTextTokens = 60;
constexpr Index kCodes = 10 * kCodesPerSecond;

class Stopwatch {
 public:
  template <class Work>
  void time(const std::string& stage, const Work& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    if (!runs_.contains(stage)) order_.push_back(stage);
    runs_[stage].push_back(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  }

  std::vector<std::pair<std::string, double>> medians() {
    std::vector<std::pair<std::string, double>> result;
    for (const std::string& stage : order_) {
      std::vector<double>& seconds = runs_[stage];
      std::ranges::sort(seconds);
      result.emplace_back(stage, seconds[seconds.size() / 2]);
    }
    return result;
  }

 private:
  std::vector<std::string> order_;
  std::map<std::string, std::vector<double>> runs_;
};

std::vector<std::pair<std::string, double>> measure_piper(const OpenModel& opened, const RuntimeOptions& options,
                                                          int repeats, Watcher& watcher) {
  Stopwatch watch;
  const auto piper = open_synthesizer(opened, {.runtime = options}, watcher);
  watch.time("load", [&] { piper->warm_up(nullptr, watcher); });
  const Voice sample = default_voice();
  for (int repeat = 0; repeat < repeats; ++repeat) {
    watch.time("two_sentences", [&] {
      piper->narrate(
               piper->pieces_of(sample.transcript, watcher), sample, {}, kSpeechRate, [](auto) {}, watcher)
          ->run(watcher);
    });
  }
  return watch.medians();
}

}  // namespace

std::vector<std::pair<std::string, double>> measure_speech(const OpenModel& opened, const RuntimeOptions& options,
                                                           int repeats, Watcher& watcher) {
  if (is_network_file(opened.path())) return measure_piper(opened, options, repeats, watcher);
  LoadedModel model(opened, options, watcher);
  Stopwatch watch;
  Voice voice = default_voice();
  voice.name.clear();
  voice.end = kVoiceSeconds;
  VoiceFeatures features;
  watch.time("voice", [&] { features = voice_features(voice, model, /*offline=*/false, watcher); });
  std::unique_ptr<Speaker> loaded;
  watch.time("load", [&] { loaded = std::make_unique<Speaker>(model, watcher); });
  Speaker& speaker = *loaded;

  const SpeakOptions usual;
  Tokens text(kTextTokens / 2);
  std::iota(text.begin(), text.end(), 1);
  Tokens codes;
  Request request{.prompt = SpeechContext(speaker.facts, text, features.codes).prompt_for(text),
                  .max_tokens = kCodes,
                  .sampling = usual.sampling};
  request.process_logits = [](std::span<const TokenId> /*generated*/, Logits& logits) { logits.forbid(0); };
  request.on_token = [&](std::span<const TokenId> generated, Logits& /*logits*/) {
    codes.push_back(generated.back() - speaker.facts.first_code);
    return true;
  };
  const auto generate = [&](Index count) {
    while (std::ssize(codes) < count) speaker.scheduler.step(watcher);
  };
  const auto solve = [&](FlowHistory* history) {
    return speaker.flow.solve(features, speaker.flow.modulation(features, usual.steps, watcher), codes, seeded_noise(1),
                              watcher, history);
  };
  const auto vocode = [&](const Matrix& mel) {
    speaker.vocoder.filter(mel, speaker.vocoder.source(mel, seeded_noise(2), watcher), 0, watcher);
  };

  for (int repeat = 0; repeat < repeats; ++repeat) {
    watcher.progress("speech", repeat, repeats);
    codes.clear();
    const Index ticket = speaker.scheduler.submit(request);
    watch.time("first_chunk", [&] {
      generate(kChunkings[0].codes);
      FlowHistory history;
      vocode(solve(&history));
    });
    speaker.scheduler.cancel(ticket);
    codes.clear();
    speaker.scheduler.submit(request);
    Matrix mel;
    watch.time("prefill", [&] { generate(1); });
    watch.time("decode", [&] { generate(kCodes); });
    watch.time("flow", [&] { mel = solve(nullptr); });
    watch.time("vocoder", [&] { vocode(mel); });
  }
  watcher.progress("speech", repeats, repeats);
  return watch.medians();
}

}  // namespace gloam
