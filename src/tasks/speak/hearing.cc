#include "tasks/speak/hearing.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "base/error.h"
#include "tasks/transcribe/transcriber.h"
#include "text/spoken/pieces.h"
#include "text/unicode.h"
#include "weights/hub/hub.h"

namespace gloam {
namespace {

constexpr Index kEnglishWhisperVocabulary = 51864;

struct CachedRecogniser {
  fs::path folder;
  std::string id;
  // Whether it is its makers' own, as a fine-tune may know only one language; is multilingual; knows Chinese; its
  // bytes.
  std::tuple<bool, bool, bool, std::uintmax_t> merit;
};

// Nothing for another kind of model, for one that gloam does not run, and for an unfinished download.
std::optional<CachedRecogniser> as_recogniser(const fs::path& folder) {
  try {
    const ModelFacts facts = read_facts(Json::read(folder / "config.json"));
    const std::optional<Origin> origin = snapshot_origin(folder);
    if (!facts.audio || !origin) return std::nullopt;
    std::uintmax_t bytes = 0;
    for (const std::string& name : weight_files(folder)) bytes += fs::file_size(folder / name);
    const bool is_original = origin->id.starts_with("openai/") || origin->id.starts_with("zai-org/");
    return CachedRecogniser{
        folder,
        origin->id,
        {is_original, facts.vocabulary != kEnglishWhisperVocabulary, !facts.audio->mistakes_chinese, bytes}};
  } catch (const std::runtime_error&) {
    return std::nullopt;
  }
}

// The best comes first.
std::vector<CachedRecogniser> cached_recognisers() {
  std::vector<CachedRecogniser> found;
  for (const fs::path& folder : cached_snapshots()) {
    if (auto recogniser = as_recogniser(folder)) found.push_back(std::move(*recogniser));
  }
  std::ranges::stable_sort(found, std::greater(), &CachedRecogniser::merit);
  return found;
}

}  // namespace

Hearing hearing_with(const ModelSource& recogniser, const RuntimeOptions& options, Watcher& watcher) {
  return [=, &watcher](std::span<const float> samples, bool needed) -> std::optional<std::string> {
    const auto heard_by = [&](const fs::path& path) {
      const OpenModel model(path);
      HeldAudio audio(samples);
      std::string text;
      Transcriber(model, {.runtime = {.threads = options.threads}}, watcher)
          .transcribe(audio, "the voice", {}, [&](const Segment& segment) { text += segment.text + " "; }, watcher);
      if (const auto& facts = model.facts().audio; needed && is_chinese(text) && facts && facts->mistakes_chinese)
        watcher.warn(fmt::format("Whisper often mistakes Chinese; give --voice-text, or --asr {}", kDefaultAsrModel));
      return std::string(trim(text));
    };
    if (!recogniser.model.empty()) return heard_by(locate_model(recogniser, watcher, Task::kTranscribe));
    for (const CachedRecogniser& cached : cached_recognisers()) {
      try {
        if (needed) watcher.note(fmt::format("transcribing the voice with {}", cached.id));
        return heard_by(cached.folder);
      } catch (const Error& error) {
        watcher.note(fmt::format("the cached {} cannot be used: {}", cached.id, error.what()));
      }
    }
    if (!needed) return std::nullopt;
    watcher.note("the voice needs a transcript, so a recogniser is fetched; --voice-text or --asr avoids that");
    return heard_by(locate_model(recogniser.beside(kDefaultAsrModel), watcher));
  };
}

}  // namespace gloam
