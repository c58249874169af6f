#include "audio/voice_spectra.h"
#include "base/input.h"
#include "capi/model.h"
#include "tasks/speak/hearing.h"
#include "tasks/speak/narration.h"
#include "tasks/speak/voice_store.h"
#include "text/spoken/pieces.h"

namespace gloam::capi {
namespace {

static_assert(GLOAM_SPEECH_RATE == kSpeechRate);

SpeakOptions read_options(const gloam_speak_options& given) {
  SpeakOptions options{.streaming = given.in_chunks != 0 ? Streaming::kChunks : Streaming::kPieces};
  options.sampling.seed = given.seed;
  if (given.speed != 0) options.speed = within(given.speed, 0.25, 4, "speed");
  if (given.steps != 0) options.steps = within(given.steps, 1, 100, "steps");
  return options;
}

Voice choose_voice(const LoadedSpeaker& loaded, const gloam_speak_options& given, Call& call) {
  if (given.voice_file == nullptr) {
    if (given.voice_text != nullptr) fail<UsageError>("voice_text goes with voice_file");
    return VoiceStore().load(given.voice != nullptr ? given.voice : "default");
  }
  if (given.voice != nullptr) fail<UsageError>("give voice or voice_file, not both");
  return make_voice(read_input(given.voice_file, kMaxRecordingBytes, call), given.voice_file,
                    text_or_empty(given.voice_text), hearing_with({.offline = loaded.offline}, loaded.options, call),
                    call);
}

void speak(LoadedSpeaker& loaded, const char* text, const gloam_speak_options& given, Call& call) {
  const SpeakOptions options = read_options(given);
  std::vector<std::string> pieces = spoken_pieces(text);
  const Voice voice = choose_voice(loaded, given, call);
  std::size_t count = 0;
  const auto on_sound = [&](std::span<const float> samples) {
    count += samples.size();
    call.tell(&gloam_callbacks::on_sound, samples.data(), samples.size());
  };
  Narration(loaded.speaker, voice_features(voice, loaded.loader, loaded.offline, call), voice.transcript,
            std::move(pieces), options, on_sound)
      .run(call);
  call.end({.seconds = static_cast<double>(count) / kSpeechRate});
}

}  // namespace
}  // namespace gloam::capi

using namespace gloam::capi;

gloam_status gloam_speak(gloam_model* model, const char* text, const gloam_speak_options* options,
                         const gloam_callbacks* callbacks) {
  return use<LoadedSpeaker>(model, callbacks, [&](LoadedSpeaker& loaded, Call& call) {
    speak(loaded, required(text, "the text"), read_struct(options, "the options"), call);
  });
}
