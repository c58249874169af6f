#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <deque>
#include <future>
#include <numeric>

#include "audio/ffmpeg/rate_converter.h"
#include "base/ascii.h"
#include "base/system.h"
#include "runtime/device.h"
#include "tasks/speak/synthesizer.h"
#include "text/spoken/clauses.h"
#include "text/spoken/espeak.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr std::size_t kSentencesAtOnce = 64;  // For espeak-ng, which takes longer to start than to read them.
constexpr Index kLargestBatch = 16;
constexpr std::size_t kMostPhonemeIds = 2000;  // Of one run, whose memory grows with their square.
constexpr Index kHop = 256;

// For work on other threads than the watcher's own.
struct StopFlag : Watcher {
  void poll() override {
    if (is_set) throw Cancelled();
  }

  std::atomic<bool> is_set = false;
};

class PiperSynthesizer : public Synthesizer {
 public:
  PiperSynthesizer(const OpenModel& model, const LoadOptions& load)
      : settings_(model.files().settings(".onnx.json")),
        language_(settings_["espeak"]["voice"].string()),
        network_(Device({.threads = load.runtime.threads}, /*for_package=*/true).open_network(model.path())),
        narrow_network_(Device({.threads = 1}, /*for_package=*/true).open_network(model.path(), Convolutions::kPlanar)),
        threads_(thread_count(load.runtime.threads)) {
    facts_.rate = settings_["audio"]["sample_rate"].integer(8000, 96000);
    facts_.languages = {settings_["language"]["code"].string_or(language_)};
    settings_["speaker_id_map"].for_each_member(
        [&](const std::string& name, const Json&) { facts_.names.push_back(name); });
    settings_["phoneme_id_map"].for_each_member([&](const std::string& phoneme, const Json& ids) {
      for (const Json& id : ids.items()) ids_[phoneme].push_back(id.integer(0, model.facts().vocabulary - 1));
    });
    if (!ids_.contains("^") || !ids_.contains("$") || !ids_.contains("_"))
      settings_["phoneme_id_map"].reject("should have ^, $ and _");
  }

  const SpeakerFacts& facts() const override { return facts_; }

  void warm_up(const Voice* /*voice*/, Watcher& watcher) override {
    sounds_of({runs_of(std::array<std::string, 1>{"a"}, watcher).at(0)}, 0, {}, watcher);
  }

  std::vector<std::string> pieces_of(std::string_view text, Watcher& /*watcher*/) const override {
    return spoken_sentences(text);
  }

  std::unique_ptr<Narration> narrate(std::vector<std::string> pieces, const Voice& voice, const SpeakOptions& options,
                                     Index rate, SoundSink sink, Watcher& watcher) override;

  // The network's input for each sentence: a start, each phoneme and an end, with a blank between any two.
  std::deque<std::vector<Index>> runs_of(std::span<const std::string> sentences, Watcher& watcher) const {
    std::deque<std::vector<Index>> runs;
    const auto add = [&](const std::string& phoneme) {
      std::ranges::copy(ids_.at(phoneme), std::back_inserter(runs.back()));
    };
    for (const std::string& phonemes : phonemes_of(sentences, language_, watcher)) {
      for (std::string_view rest = phonemes; !rest.empty(); add("$")) {
        runs.emplace_back();
        add("^");
        add("_");
        while (!rest.empty() && runs.back().size() < kMostPhonemeIds) {
          std::string phoneme = utf8_of(take_character(rest));
          // Newer voices have one id for a diphthong.
          if (std::string_view after = rest; !rest.empty()) {
            if (const std::string pair = phoneme + utf8_of(take_character(after)); joins(pair))
              phoneme = pair, rest = after;
          }
          if (!ids_.contains(phoneme)) continue;
          add(phoneme);
          add("_");
        }
      }
    }
    return runs;
  }

  // One sentence spreads badly over threads. So if there are enough to go round, each thread takes whole sentences.
  std::vector<std::vector<float>> sounds_of(const std::vector<std::vector<Index>>& runs, Index speaker,
                                            const SpeakOptions& options, Watcher& watcher) {
    std::vector<std::vector<float>> sounds(runs.size());
    std::vector<std::size_t> order(runs.size());  // The longest first, so that the threads end together.
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, std::greater(), [&](std::size_t index) { return runs[index].size(); });
    std::atomic<std::size_t> next = 0;
    const auto work = [&](Network& network, Watcher& its_watcher) {
      for (std::size_t index = next++; index < runs.size(); index = next++)
        sounds[order[index]] = sound_of(network, runs[order[index]], speaker, options, its_watcher);
    };
    if (threads_ == 1) return work(*narrow_network_, watcher), sounds;
    if (std::ssize(runs) < 2 * Index{threads_}) return work(*network_, watcher), sounds;
    StopFlag stop;
    std::vector<std::future<void>> workers(threads_);
    try {
      for (std::future<void>& worker : workers)
        worker = std::async(std::launch::async, [&] { work(*narrow_network_, stop); });
      for (std::future<void>& worker : workers) {
        while (worker.wait_for(std::chrono::milliseconds(50)) == std::future_status::timeout) watcher.poll();
        worker.get();
      }
    } catch (...) {
      next = runs.size();
      stop.is_set = true;
      throw;
    }
    return sounds;
  }

 private:
  // As loud as it can be without clipping, which is how Piper gives it.
  std::vector<float> sound_of(Network& network, const std::vector<Index>& ids, Index speaker,
                              const SpeakOptions& options, Watcher& watcher) const {
    const auto scale = [&](const char* name, double usual, double factor) {
      return static_cast<float>(settings_["inference"][name].number_or(usual) * factor);
    };
    NamedTensors inputs = {
        {"input", {{1, std::ssize(ids)}, ids}},
        {"input_lengths", {{1}, std::vector<Index>{std::ssize(ids)}}},
        {"scales",
         {{3},
          std::vector{scale("noise_scale", 0.667, options.noise), scale("length_scale", 1, 1 / options.speed),
                      scale("noise_w", 0.8, options.noise)}}}};
    if (std::ranges::count(network.input_names(), "sid") > 0) inputs["sid"] = {{1}, std::vector<Index>{speaker}};
    auto sound = std::get<std::vector<float>>(network.run(inputs, watcher).at(network.output_names().at(0)).values);
    float peak = 1e-8F;
    for (const float sample : sound) peak = std::max(peak, std::abs(sample));
    for (float& sample : sound) sample /= peak;
    return sound;
  }

  bool joins(const std::string& pair) const {
    return std::ranges::any_of(settings_["vowel_clusters"].items(), [&](const Json& cluster) {
      std::string joined;
      for (const Json& vowel : cluster.items()) joined += vowel.string();
      return joined == pair;
    });
  }

  Index speaker_named(const std::string& name) const {
    if (const Json id = settings_["speaker_id_map"][name]) return id.integer(0, kMaxTokenId);
    if (ascii_lower(name) == "default") return 0;
    fail<UsageError>("this Piper model has no voice {:?}, and it cannot clone one. {}", name.substr(0, 100),
                     facts_.names.empty()
                         ? "For another voice, choose another model, such as piper:en_US-ljspeech-medium"
                         : fmt::format("It has: {}", fmt::join(facts_.names, ", ")));
  }

  Json settings_;
  std::string language_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<Network> narrow_network_;  // The same, on one thread. It is loaded when it is first run.
  int threads_;
  SpeakerFacts facts_;
  std::map<std::string, std::vector<Index>> ids_;
};

class PiperNarration : public Narration {
 public:
  PiperNarration(PiperSynthesizer& piper, std::vector<std::string> sentences, Index speaker,
                 const SpeakOptions& options, Index rate, SoundSink sink)
      : piper_(piper),
        sentences_(std::move(sentences)),
        speaker_(speaker),
        options_(options),
        rate_(rate),
        sink_(std::move(sink)) {}

  bool advance(Watcher& watcher) override {
    if (runs_.empty()) {
      watcher.progress("speaking", static_cast<double>(read_), static_cast<double>(sentences_.size()));
      if (read_ == sentences_.size()) return false;
      const std::size_t count = std::min(kSentencesAtOnce, sentences_.size() - read_);
      runs_ = piper_.runs_of(std::span(sentences_).subspan(read_, count), watcher);
      read_ += count;
      return true;
    }
    // The first sentence comes alone, and each batch is then made while the shorter one before it plays.
    const auto end =
        runs_.begin() + std::min(std::ssize(runs_), std::exchange(batch_, std::min(4 * batch_, kLargestBatch)));
    const std::vector<std::vector<Index>> runs(runs_.begin(), end);
    runs_.erase(runs_.begin(), end);
    for (const std::vector<Index>& ids : runs) units_read += std::ssize(ids);
    for (const std::vector<float>& sound : piper_.sounds_of(runs, speaker_, options_, watcher)) {
      units_made += std::ssize(sound) / kHop;
      std::vector<float> given = at_rate(sound, piper_.facts().rate, rate_);
      for (float& sample : given) sample = std::clamp(sample, -1.0F, 1.0F);  // Resampling overshoots the peak.
      sink_(given);
    }
    return true;
  }

 private:
  PiperSynthesizer& piper_;
  std::vector<std::string> sentences_;
  Index speaker_;
  SpeakOptions options_;
  Index rate_;
  SoundSink sink_;
  std::size_t read_ = 0;
  Index batch_ = 1;
  std::deque<std::vector<Index>> runs_;
};

std::unique_ptr<Narration> PiperSynthesizer::narrate(std::vector<std::string> pieces, const Voice& voice,
                                                     const SpeakOptions& options, Index rate, SoundSink sink,
                                                     Watcher& /*watcher*/) {
  return std::make_unique<PiperNarration>(*this, std::move(pieces), speaker_named(voice.name), options, rate,
                                          std::move(sink));
}

}  // namespace

std::unique_ptr<Synthesizer> piper_synthesizer(const OpenModel& model, const LoadOptions& load) {
  return std::make_unique<PiperSynthesizer>(model, load);
}

}  // namespace gloam
