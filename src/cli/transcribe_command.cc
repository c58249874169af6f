// transcribe and align.
#include <fcntl.h>

#include <algorithm>
#include <csignal>

#include "audio/ffmpeg/media.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/overwrite_guard.h"
#include "cli/recordings.h"
#include "cli/sound_card.h"
#include "tasks/transcribe/output/transcript_writer.h"
#include "tasks/transcribe/words.h"
#include "text/pattern.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

const NamedFormat& choose_format(const TranscribeFlags& flags) {
  const NamedFormat* format = flags.format.empty() ? format_of_extension(flags.output) : format_named(flags.format);
  return format != nullptr ? *format : kTranscriptFormats[0];
}

// `-o *.wav` names a recording, when the output's name is forgotten.
void expect_no_recording_at(const fs::path& path) {
  constexpr Index kHeadBytes = 65536;
  if (format_of_extension(path) != nullptr || !fs::is_regular_file(path)) return;
  const File file(path, O_RDONLY);
  std::string head(std::min(file.size(), kHeadBytes), ' ');
  file.read_at(0, head.data(), std::ssize(head));
  if (head.find('\0') != std::string::npos)
    fail<UsageError>("the transcript would overwrite {}, which is not text; choose another -o", path.string());
}

// Where the transcripts go: a file for each, or else one stream for all.
struct Destination {
  std::vector<TranscriptFile> own_files;
  fs::path shared_file;  // Empty for stdout.

  std::vector<fs::path> files() const {
    std::vector<fs::path> paths = {shared_file};
    for (const TranscriptFile& file : own_files) paths.push_back(file.path);
    return paths;
  }
};

Destination choose_destination(const TranscribeFlags& flags, std::span<const Recording> recordings,
                               const NamedFormat& format) {
  const bool several = recordings.size() > 1 || recordings[0].file != flags.files[0];
  const bool to_stdout = flags.output.empty() || flags.output == "-";
  const bool names_a_file = format_of_extension(flags.output) != nullptr || fs::exists(flags.output);
  Destination destination;
  if (!to_stdout && (flags.output.ends_with('/') || fs::is_directory(flags.output) || (several && !names_a_file))) {
    make_folders(flags.output);
    destination.own_files = transcripts_in(flags.output, recordings, flags.options.sound, format.extension);
  } else if (recordings.size() > 1 && !format.can_be_joined()) {
    fail<UsageError>("{} for several recordings need a file each; give -o FOLDER",
                     format.is_subtitles() ? "subtitles" : "tables");
  } else if (flags.skips_existing) {
    fail<UsageError>("--skip-existing looks for a transcript of each recording; give -o FOLDER/");
  } else if (!to_stdout && recordings.size() > 1) {
    destination.shared_file = flags.output;
  } else if (!to_stdout) {
    destination.own_files = {{flags.output}};
  }
  return destination;
}

// The first Ctrl-C ends a live recording, whose last words are then written. It cancels any other.
class RecordingWatcher : public Watcher {
 public:
  // One that `ends_waiting` is for the source, which might else wait for a pipe that has fallen silent.
  RecordingWatcher(Terminal& terminal, bool ends_waiting) : terminal_(terminal), ends_waiting_(ends_waiting) {}

  void poll() override {
    if (Terminal::signal_received() != SIGINT || transcription == nullptr || !transcription->is_live())
      return terminal_.poll();
    transcription->stop();
    if (ends_waiting_) throw Cancelled();
  }
  void progress(std::string_view stage, double done, double total) override { terminal_.progress(stage, done, total); }
  void note(std::string_view message) override { terminal_.note(message); }
  void warn(std::string_view message) override { terminal_.warn(message); }

  Transcription* transcription = nullptr;

 private:
  Terminal& terminal_;
  bool ends_waiting_;
};

class Batch {
 public:
  Batch(const LoadOptions& model, const TranscribeFlags& flags, Terminal& terminal)
      : model_(model),
        flags_(flags),
        terminal_(terminal),
        recordings_(find_recordings(flags.files)),
        format_(choose_format(flags)),
        destination_(choose_destination(flags, recordings_, format_)),
        guard_(destination_.files()),
        options_(flags.options) {
    if (!fs::is_directory(flags.output)) warn_of_misleading_extension(flags.output, format_, terminal);
    for (const Recording& recording : recordings_) guard_.protect(recording.file, "the recording");
    if (flags.output != "-") expect_no_recording_at(flags.output);
    options_.prepare_for(format_.format);
  }

  const OverwriteGuard& guard() const { return guard_; }

  int run() {
    std::optional<AtomicFile> shared_file;
    if (!destination_.shared_file.empty()) shared_file.emplace(destination_.shared_file);
    const std::size_t count = recordings_.size();
    for (std::size_t index = 0; index < count; ++index) {
      if (flags_.skips_existing && is_done(index)) continue;
      held_.clear();
      try {
        transcribe(index);
      } catch (const UsageError&) {
        throw;
      } catch (const Error& error) {
        if (is_loading_) throw;
        terminal_.error(error.what());
        ++failures_;
        continue;
      }
      if (shared_file) shared_file->write(held_);
    }
    if (shared_file && failures_ < count) shared_file->commit();
    if (skipped_ > 0) terminal_.note(fmt::format("{} of {} recordings were done already", skipped_, count));
    if (failures_ > 0 && count > 1) terminal_.error(fmt::format("{} of {} recordings failed", failures_, count));
    return failures_ > 0 ? 1 : 0;
  }

 private:
  bool is_done(std::size_t index) {
    const TranscriptFile& file = destination_.own_files[index];
    if (file.exists && !file.is_known)
      terminal_.warn(fmt::format("{} is taken for the transcript of {}, though nothing shows what it is of",
                                 file.path.string(), recordings_[index].file));
    skipped_ += file.exists ? 1 : 0;
    return file.exists;
  }

  Transcriber& transcriber() {
    if (transcriber_) return *transcriber_;
    const OpenModel& opened = opened_.emplace(locate_model(model_.source, terminal_, Task::kTranscribe));
    guard_.protect_model(opened.path());
    return transcriber_.emplace(opened, model_, terminal_);
  }

  void transcribe(std::size_t index) {
    const std::string& file = recordings_[index].file;
    const std::size_t count = recordings_.size();
    RecordingWatcher watcher(terminal_, /*ends_waiting=*/false);
    RecordingWatcher reading(terminal_, /*ends_waiting=*/!options_.sound.live);
    // A mistyped name should not cost a download, so the model waits for the first recording that opens.
    const auto source = open_media(file, reading, options_.sound);
    std::optional<AtomicFile> own_file;
    if (!destination_.own_files.empty()) {
      if (fs::is_directory(flags_.output)) make_folders(destination_.own_files[index].path.parent_path());
      own_file.emplace(destination_.own_files[index].path);
    }
    const auto write = [&, to_terminal = is_terminal(flags_.output)](std::string text) {
      if (to_terminal) text = escape_controls(text);
      if (!destination_.shared_file.empty()) return void(held_ += text);
      own_file ? own_file->write(text) : terminal_.print(text);
    };

    const std::string name = flags_.microphone ? "the microphone" : file;
    TranscriptWriter writer(format_.format, name, options_);
    is_loading_ = true;
    const auto transcription = transcriber().begin(
        *source, count > 1 ? fmt::format("{} ({} of {})", name, index + 1, count) : name, options_,
        [&](const Segment& segment) { write(writer.add(segment)); }, watcher);
    is_loading_ = false;
    watcher.transcription = reading.transcription = transcription.get();
    if (terminal_.draws()) transcription->on_provisional = [&](std::string_view text) { terminal_.show_passing(text); };
    if (flags_.microphone) terminal_.note("listening; Ctrl-C finishes");

    if (count > 1 && !own_file && format_.format == TranscriptFormat::kText)
      write(fmt::format("{}==> {} <==\n", index > failures_ ? "\n" : "", on_one_line(file)));
    write(writer.begin());
    while (transcription->advance()) watcher.poll();
    write(writer.finish(transcription->summary()));
    if (!own_file) return;
    own_file->commit();
    mark_source(destination_.own_files[index].path, file, options_.sound);
  }

  const LoadOptions& model_;
  const TranscribeFlags& flags_;
  Terminal& terminal_;
  std::vector<Recording> recordings_;
  const NamedFormat& format_;
  Destination destination_;
  OverwriteGuard guard_;
  TranscribeOptions options_;
  std::optional<OpenModel> opened_;
  std::optional<Transcriber> transcriber_;
  std::string held_;  // A shared file gets only whole transcripts.
  std::size_t failures_ = 0;
  std::size_t skipped_ = 0;
  bool is_loading_ = false;  // A failure there would come again for every recording.
};

int transcribe_microphone(const LoadOptions& model, TranscribeFlags flags, Terminal& terminal) {
  locate_model(model.source, terminal, Task::kTranscribe);  // Nothing should be recorded during a download.
  Microphone microphone(kSampleRate, "--microphone");
  flags.files = {microphone.path()};
  flags.options.sound = {.raw_rate = kSampleRate, .live = true};
  const int status = Batch(model, flags, terminal).run();
  if (Terminal::signal_received() == 0 && status == 0) microphone.expect_no_failure(terminal);
  return status;
}

}  // namespace

int transcribe_command(const LoadOptions& model, const TranscribeFlags& flags, Terminal& terminal) {
  flags.options.check();
  if (flags.microphone) return transcribe_microphone(model, flags, terminal);
  if (flags.files.empty()) fail<UsageError>("a FILE is required, or --microphone");
  expect_one_standard_input(flags.files);
  return Batch(model, flags, terminal).run();
}

int align_command(const LoadOptions& model, TranscribeFlags flags, const std::string& text, Terminal& terminal) {
  static const Pattern kFileName(R"(\A(?:-|\S*\.(?:txt|md|text)|\.{0,2}/\S+)\z)");
  std::error_code too_long;
  const bool is_file = fs::exists(text, too_long) || kFileName.occurs_in(repair_utf8(text));
  flags.options.script = is_file ? read_text(text, kMostScriptBytes, terminal) : text_argument(text);
  expect_utf8(flags.options.script, "the script");
  if (audible_form(flags.options.script).empty()) fail<UsageError>("the script has no words");
  flags.options.word_times = true;
  if (flags.format.empty() && format_of_extension(flags.output) == nullptr) flags.format = "tsv";
  expect_one_standard_input(flags.files);
  Batch batch(model, flags, terminal);
  if (is_file) batch.guard().protect(text, "the script");
  return batch.run();
}

}  // namespace gloam::cli
