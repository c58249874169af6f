// speak and voices.
#include <unistd.h>

#include "audio/ffmpeg/sound_writer.h"
#include "audio/pcm.h"
#include "audio/voice_spectra.h"
#include "base/ascii.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/overwrite_guard.h"
#include "cli/sound_card.h"
#include "tasks/speak/hearing.h"
#include "tasks/speak/voice_features.h"
#include "tasks/speak/voice_store.h"
#include "text/spoken/pieces.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

bool names_a_file(const std::string& text) {
  std::error_code too_long;
  return fs::exists(text, too_long) && !fs::is_directory(text, too_long);
}

// Empty if the text is on the command line.
std::string text_file(const SpeakFlags& flags) {
  if (flags.text && flags.text != "-") return "";
  return flags.file.empty() ? "-" : flags.file;
}

std::string text_to_speak(const SpeakFlags& flags, Terminal& terminal) {
  if (flags.text && flags.text != "-") {
    if (names_a_file(*flags.text))
      terminal.warn(fmt::format("speaking the name {0}; --file {0} speaks what it holds", *flags.text));
    return *flags.text;
  }
  if (!flags.text && flags.file.empty() && isatty(STDIN_FILENO) != 0)
    fail<UsageError>("give the TEXT to speak, or --file, or pipe it in");
  expect_one_standard_input(std::array{text_file(flags), flags.voice.voice});
  return read_text(text_file(flags), kMaxSpokenBytes, terminal);
}

const SoundFormat& choose_format(const SpeakFlags& flags) {
  static const std::map<std::string, std::string> kOtherExtensions = {{"", "wav"}, {"ogg", "opus"}, {"raw", "pcm"}};
  const std::string extension = ascii_lower(fs::path(flags.output).extension().string()).erase(0, 1);
  const std::string name = !flags.format.empty()                  ? flags.format
                           : kOtherExtensions.contains(extension) ? kOtherExtensions.at(extension)
                                                                  : extension;
  if (const SoundFormat* format = find_sound_format(name)) return *format;
  fail<UsageError>(
      "gloam writes no .{} files; give -o a name that ends in wav, mp3, opus, flac, aac or pcm, or give --format",
      name);
}

Voice voice_from_file(const LoadOptions& model, const VoiceFlags& flags, Terminal& terminal) {
  const Hearing hear = hearing_with(model.source.beside(flags.recogniser), model.runtime, terminal);
  return make_voice(read_bytes(flags.voice, kMaxRecordingBytes, terminal), input_name(flags.voice), flags.transcript,
                    hear, terminal);
}

Voice choose_voice(const LoadOptions& model, const VoiceFlags& flags, const OverwriteGuard& guard, Terminal& terminal) {
  const VoiceStore store;
  if (!store.has(flags.voice) &&
      (flags.voice == "-" || names_a_file(flags.voice) || flags.voice.find_first_of("./") != std::string::npos)) {
    guard.protect(flags.voice, "the voice's recording");
    Voice voice = voice_from_file(model, flags, terminal);
    if (!flags.recogniser.empty()) guard.protect_model(locate_model(model.source.beside(flags.recogniser), terminal));
    return voice;
  }
  Voice voice = store.load(flags.voice);
  for (const fs::path& file : store.files_of(voice)) guard.protect(file, "a file of the voice");
  if (!flags.transcript.empty())
    fail<UsageError>("--voice-text goes with --voice FILE; the voice {:?} has its own transcript", voice.name);
  return voice;
}

}  // namespace

int speak_command(const LoadOptions& model, const SpeakFlags& flags, Terminal& terminal) {
  std::vector<std::string> pieces = pieces_for(model.source, text_to_speak(flags, terminal), terminal);
  if (flags.dry_run) {
    for (const std::string& piece : pieces) terminal.print(piece + "\n");
    return 0;
  }
  const bool to_stdout = flags.output.empty() || flags.output == "-";
  const bool only_plays = flags.plays && flags.output.empty();
  if (!only_plays && (to_stdout ? isatty(STDOUT_FILENO) != 0 : is_terminal(flags.output)))
    fail<UsageError>("give -o FILE or --play, or pipe the sound into a player");
  flags.options.check();
  const SoundFormat& format = choose_format(flags);
  const OverwriteGuard guard({to_stdout ? "" : flags.output});
  guard.protect(text_file(flags), "the text");
  std::optional<AtomicFile> file;
  ByteSink sink{[&](std::string_view bytes) { file ? file->write(bytes) : terminal.print(bytes); }};
  if (!to_stdout && file.emplace(flags.output).is_draft())
    sink.overwrite = [&](Index offset, std::string_view bytes) { file->write_at(offset, bytes); };

  const Voice voice =
      names_a_network(model.source) ? Voice{flags.voice.voice} : choose_voice(model, flags.voice, guard, terminal);
  const OpenModel opened(locate_model(model.source, terminal, Task::kSpeak));
  guard.protect_model(opened.path());
  if (is_network_file(opened.path())) guard.protect(opened.path().string() + ".json", "the voice's settings");
  const std::unique_ptr<Synthesizer> synthesizer = open_synthesizer(opened, model, terminal);
  // These two state their rate and take any, so they need no resampling.
  const Index rate = format.name == "wav" || format.name == "flac" ? synthesizer->facts().rate : kSpeechRate;
  SoundWriter writer(format, rate, sink);
  std::optional<Speakers> speakers;
  if (flags.plays) speakers.emplace(rate, "--play");
  const auto on_sound = [&](std::span<const float> samples) {
    if (!only_plays) writer.add(samples);
    if (speakers) speakers->play(to_pcm(samples), terminal);
  };
  synthesizer->narrate(std::move(pieces), voice, flags.options, rate, on_sound, terminal)->run(terminal);
  if (!only_plays) writer.finish();
  if (file) file->commit();
  if (speakers) speakers->finish(terminal);
  return 0;
}

int add_voice_command(const LoadOptions& model, const VoiceFlags& flags, Terminal& terminal) {
  VoiceStore::expect_name(flags.name);
  if (names_a_network(model.source)) fail<UsageError>("a Piper model cannot clone a voice; GLM-TTS can");
  const VoiceStore store;
  Voice voice = voice_from_file(model, flags, terminal);
  std::optional<OpenModel> opened;
  if (!model.source.model.empty())
    opened.emplace(locate_model(model.source, terminal, Task::kSpeak)).for_task(Task::kSpeak);
  if (store.has(flags.name)) terminal.note(fmt::format("replacing the voice {}", flags.name));
  voice = store.save(flags.name, std::move(voice), terminal);
  terminal.print((store.folder() / voice.name).string() + "\n");
  if (!opened) return 0;
  LoadedModel loaded(*opened, model.runtime, terminal);
  voice_features(voice, loaded, model.source.offline, terminal);
  return 0;
}

int list_voices_command(Terminal& terminal) {
  const VoiceStore store;
  std::vector<Voice> voices = store.list(terminal);
  if (!store.has("default")) voices.insert(voices.begin(), default_voice());
  for (const Voice& voice : voices)
    terminal.print(
        fmt::format("{}\t{:.1f} s\t{}\n", voice.name, voice.end - voice.start, on_one_line(voice.transcript)));
  return 0;
}

int remove_voice_command(const std::string& name, Terminal& /*terminal*/) {
  if (!VoiceStore().remove(name))
    fail("there is no saved voice {:?}; `gloam voices list` shows those that there are", name);
  return 0;
}

}  // namespace gloam::cli
