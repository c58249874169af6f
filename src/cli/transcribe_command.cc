#include <fcntl.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "audio/ffmpeg/media.h"
#include "base/ascii.h"
#include "base/error.h"
#include "cli/commands.h"
#include "cli/inputs.h"
#include "cli/overwrite_guard.h"
#include "tasks/transcribe/transcript_writer.h"
#include "text/unicode.h"

namespace gloam::cli {
namespace {

struct NamedFormat {
  std::string_view name;
  std::string_view extension;
  TranscriptFormat format;
};

constexpr std::array<NamedFormat, 4> kFormats = {{{"text", ".txt", TranscriptFormat::kText},
                                                  {"json", ".json", TranscriptFormat::kJson},
                                                  {"srt", ".srt", TranscriptFormat::kSrt},
                                                  {"vtt", ".vtt", TranscriptFormat::kVtt}}};

const NamedFormat* format_of_extension(const fs::path& path) {
  const std::string extension = path.extension() == ".jsonl" ? ".json" : ascii_lower(path.extension().string());
  const auto* found = std::ranges::find(kFormats, extension, &NamedFormat::extension);
  return found == kFormats.end() ? nullptr : found;
}

const NamedFormat& choose_format(const TranscribeFlags& flags) {
  if (!flags.format.empty()) return *std::ranges::find(kFormats, flags.format, &NamedFormat::name);
  const NamedFormat* implied = format_of_extension(flags.output);
  return implied != nullptr ? *implied : kFormats[0];
}

// In a folder, a transcript is named after its recording. Recordings of one name keep their extensions, and if that is
// not enough they are numbered.
std::vector<fs::path> names_in_folder(const TranscribeFlags& flags, std::string_view extension) {
  std::map<fs::path, int> stems;
  for (const std::string& file : flags.files) ++stems[fs::path(file).stem()];
  std::set<std::string> taken;
  std::vector<fs::path> paths;
  for (const fs::path file : flags.files) {
    std::string base = stems[file.stem()] > 1 ? file.filename() : file.stem();
    if (file == "-") base = "stdin";
    std::string name = base;
    for (int number = 2; !taken.insert(name).second; ++number) name = fmt::format("{}-{}", base, number);
    paths.push_back(fs::path(flags.output) / (name + std::string(extension)));
  }
  return paths;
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
  std::vector<fs::path> own_files;
  fs::path shared_file;  // Empty for stdout.

  std::vector<fs::path> files() const { return own_files.empty() ? std::vector{shared_file} : own_files; }
};

Destination choose_destination(const TranscribeFlags& flags, const NamedFormat& format) {
  const bool several = flags.files.size() > 1;
  const bool to_stdout = flags.output.empty() || flags.output == "-";
  const bool names_a_file = format_of_extension(flags.output) != nullptr || fs::exists(flags.output);
  Destination destination;
  if (!to_stdout && (flags.output.ends_with('/') || fs::is_directory(flags.output) || (several && !names_a_file))) {
    make_folders(flags.output);
    destination.own_files = names_in_folder(flags, format.extension);
  } else if (several && format.format >= TranscriptFormat::kSrt) {
    fail<UsageError>("subtitles for several recordings need a file each; give -o FOLDER");
  } else if (!to_stdout && several) {
    destination.shared_file = flags.output;
  } else if (!to_stdout) {
    destination.own_files = {flags.output};
  }
  return destination;
}

}  // namespace

int transcribe_command(const LoadOptions& model, const TranscribeFlags& flags, Terminal& terminal) {
  expect_one_standard_input(flags.files);
  const NamedFormat& format = choose_format(flags);
  const Destination destination = choose_destination(flags, format);
  if (!fs::is_directory(flags.output)) warn_of_misleading_extension(flags.output, format.format, terminal);
  const OverwriteGuard guard(destination.files());
  for (const std::string& file : flags.files) guard.protect(file, "the recording");
  if (flags.output != "-") expect_no_recording_at(flags.output);
  const bool to_terminal = is_terminal(flags.output);
  const std::size_t count = flags.files.size();
  std::optional<AtomicFile> shared_file;
  if (!destination.shared_file.empty()) shared_file.emplace(destination.shared_file);

  std::optional<OpenModel> opened;
  std::optional<Transcriber> transcriber;
  std::size_t failures = 0;
  for (std::size_t index = 0; index < count; ++index) {
    const std::string& file = flags.files[index];
    bool loading = false;
    std::string held;  // A shared file gets only whole transcripts.
    try {
      // A mistyped name should not cost a download, so the model waits for the first recording that opens.
      const auto source = open_media(file, terminal);
      std::optional<AtomicFile> own_file;
      if (!destination.own_files.empty()) own_file.emplace(destination.own_files[index]);
      loading = !transcriber;
      if (loading) {
        guard.protect_model(opened.emplace(locate_model(model.source, terminal, Task::kTranscribe)).path());
        transcriber.emplace(*opened, model.runtime, terminal);
      }
      loading = false;

      const auto write = [&](std::string text) {
        if (to_terminal) text = escape_controls(text);
        if (shared_file) {
          held += text;
        } else {
          own_file ? own_file->write(text) : terminal.print(text);
        }
      };
      if (count > 1 && !own_file && format.format == TranscriptFormat::kText) {
        write(fmt::format("{}==> {} <==\n", index > failures ? "\n" : "", on_one_line(file)));
      }
      TranscriptWriter writer(format.format, file);
      write(writer.begin());
      const std::string name = count > 1 ? fmt::format("{} ({} of {})", file, index + 1, count) : file;
      write(writer.finish(transcriber->transcribe(
          *source, name, flags.options, [&](const Segment& segment) { write(writer.add(segment)); }, terminal)));
      if (own_file) own_file->commit();
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      if (loading) throw;
      terminal.error(error.what());
      ++failures;
      continue;
    }
    if (shared_file) shared_file->write(held);
  }
  if (shared_file && failures < count) shared_file->commit();
  if (failures > 0 && count > 1) terminal.error(fmt::format("{} of {} recordings failed", failures, count));
  return failures > 0 ? 1 : 0;
}

}  // namespace gloam::cli
