#include "tasks/speak/hearing.h"

#include "base/error.h"
#include "tasks/transcribe/transcriber.h"
#include "text/spoken/pieces.h"
#include "text/unicode.h"

namespace gloam {
namespace {

std::optional<fs::path> any_cached_recogniser(Watcher& watcher) {
  for (const char* name :
       {kDefaultAsrModel, "openai/whisper-large-v3-turbo", "openai/whisper-small", "openai/whisper-base"}) {
    try {
      return locate_model({.model = name, .offline = true}, watcher);
    } catch (const Error&) {
      continue;
    }
  }
  return std::nullopt;
}

}  // namespace

Hearing hearing_with(const ModelSource& recogniser, const EngineOptions& options, Watcher& watcher) {
  return [=, &watcher](std::span<const float> samples, bool needed) -> std::optional<std::string> {
    std::optional<fs::path> path =
        recogniser.model.empty() ? any_cached_recogniser(watcher) : locate_model(recogniser, watcher);
    if (!path && !needed) return std::nullopt;
    if (!path) {
      watcher.note("the voice needs a transcript, so a recogniser is fetched; --voice-text or --asr avoids that");
      path = locate_model({.model = kDefaultAsrModel, .offline = recogniser.offline}, watcher);
    }
    const OpenModel model(*path);
    HeldAudio audio(samples);
    std::string text;
    Transcriber(model, {.threads = options.threads}, {}, watcher)
        .transcribe(audio, "the voice", [&](const Segment& segment) { text += segment.text + " "; }, watcher);
    if (needed && is_chinese(text) && model.facts().family == Family::kWhisper)
      watcher.warn(fmt::format("Whisper often mistakes Chinese; give --voice-text, or --asr {}", kDefaultAsrModel));
    return std::string(trim(text));
  };
}

}  // namespace gloam
