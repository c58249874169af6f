#include "audio/voice_spectra.h"
#include "base/input.h"
#include "capi/model.h"
#include "tasks/speak/hearing.h"
#include "tasks/speak/voice_store.h"

namespace gloam::capi {
namespace {

static_assert(GLOAM_SPEECH_RATE == kSpeechRate);

SpeakOptions read_options(const gloam_speak_options& given) {
  SpeakOptions options;
  Fields fields;
  fields.add("speed", given.speed);
  fields.add("seed", given.seed);
  fields.add("steps", given.steps);
  if (given.in_chunks != 0) fields.add("stream_by", "chunks");
  fields.set(options_of(options), given.named, given.named_count);
  options.check();
  return options;
}

// The recogniser runs on the default device, wherever the speaker does.
Hearing hearing_for(const LoadOptions& options, ApiCall& call) {
  return [hear = hearing_with(options.source.beside(""), options.runtime, call)](std::span<const float> samples,
                                                                                 bool needed) {
    std::optional<std::string> words;
    ApiCall::holding(&device_lock(RuntimeOptions().device), [&] { words = hear(samples, needed); });
    return words;
  };
}

Voice choose_voice(const LoadedSpeaker& loaded, const gloam_speak_options& given, ApiCall& call) {
  if (given.voice_file == nullptr) {
    if (given.voice_text != nullptr) fail<UsageError>("voice_text goes with voice_file");
    const char* name = given.voice != nullptr ? given.voice : "default";
    return loaded.synthesizer->facts().clones ? VoiceStore().load(name) : Voice{name};
  }
  if (!loaded.synthesizer->facts().clones)
    fail<UsageError>("this model cannot clone a voice, so it takes no voice_file");
  if (given.voice != nullptr) fail<UsageError>("give voice or voice_file, not both");
  return make_voice(read_input(given.voice_file, kMaxRecordingBytes, call), given.voice_file,
                    text_or_empty(given.voice_text), hearing_for(loaded.options, call), call);
}

void speak(LoadedSpeaker& loaded, const char* text, const gloam_speak_options& given, ApiCall& call) {
  const SpeakOptions options = read_options(given);
  std::vector<std::string> pieces = loaded.synthesizer->pieces_of(text, call);
  const Voice voice = choose_voice(loaded, given, call);
  std::size_t count = 0;
  const auto on_sound = [&](std::span<const float> samples) {
    count += samples.size();
    call.tell(&gloam_callbacks::on_sound, samples.data(), samples.size());
  };
  loaded.synthesizer->narrate(std::move(pieces), voice, options, kSpeechRate, on_sound, call)->run(call);
  call.end({.seconds = static_cast<double>(count) / kSpeechRate});
}

}  // namespace
}  // namespace gloam::capi

using namespace gloam::capi;

gloam_status gloam_speak(gloam_model* model, const char* text, const gloam_speak_options* options,
                         const gloam_callbacks* callbacks) {
  return use<LoadedSpeaker>(model, callbacks, [&](LoadedSpeaker& loaded, ApiCall& call) {
    speak(loaded, required(text, "the text"), read_struct(options, "the options"), call);
  });
}
