#include "cli/recordings.h"

#include <fcntl.h>
#include <sys/xattr.h>

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "base/ascii.h"
#include "base/error.h"

namespace gloam::cli {
namespace {

constexpr const char* kSourceAttribute = "user.gloam.source";
// A recording is known by so many evenly spread blocks, which is all of a short one.
constexpr Index kSampledBlocks = 256;
constexpr Index kBlockBytes = 1 << 16;

bool is_media(const fs::path& path) {
  constexpr std::string_view kExtensions =
      ".3g2.3gp.aac.ac3.aif.aifc.aiff.amr.ape.asf.au.avi.caf.dts.eac3.flac.flv.g722.gsm.m2ts.m4a.m4b.m4v.mka.mkv.mov."
      "mp2.mp3"
      ".mp4.mpeg.mpg.mpga.mts.mxf.oga.ogg.ogv.opus.sph.spx.ts.vob.w64.wav.weba.webm.wma.wmv.wv.";
  return path.has_extension() &&
         kExtensions.find(ascii_lower(path.extension().string()) + ".") != std::string_view::npos;
}

// Hashes of where a recording is and of the sound that is taken from it, so that it is still known once it has been
// moved or edited. Empty for a pipe.
std::array<std::string, 2> identity_of(const std::string& recording, const SoundChoice& sound) try {
  if (recording == "-" || !fs::is_regular_file(recording)) return {};
  const File file(recording, O_RDONLY);
  const Index size = file.size();
  std::string content = fmt::format("{} {} {} ", sound.track, sound.channel, sound.raw_rate);
  for (Index at = 0; at < size; at += std::max(kBlockBytes, size / kSampledBlocks)) {
    const Index count = std::min(kBlockBytes, size - at);
    content.resize(content.size() + count);
    file.read_at(at, &content[content.size() - count], count);
  }
  const std::hash<std::string> hash;
  return {fmt::format("path:{:016x}", hash(fs::canonical(recording))),
          fmt::format("content:{}:{:016x}", size, hash(content))};
} catch (const std::runtime_error&) {
  return {};  // That is reported when it is opened.
}

std::string source_of(const fs::path& transcript) {
  std::string mark(128, ' ');
  mark.resize(std::max<Index>(getxattr(transcript.c_str(), kSourceAttribute, mark.data(), mark.size()), 0));
  return mark;
}

}  // namespace

std::vector<Recording> find_recordings(std::span<const std::string> inputs) {
  std::vector<Recording> recordings;
  for (const std::string& input : inputs) {
    if (std::error_code absent; input == "-" || !fs::is_directory(input, absent)) {
      recordings.push_back({input, input == "-" ? "stdin" : fs::path(input).filename()});
      continue;
    }
    std::set<fs::path> found;
    for (fs::recursive_directory_iterator entry(input); entry != fs::end(entry); ++entry) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (entry->is_regular_file() && is_media(entry->path())) {
        found.insert(entry->path());
      }
    }
    if (found.empty()) fail("the folder {} holds no audio or video", input);
    for (const fs::path& path : found) recordings.push_back({path, path.lexically_relative(input)});
  }
  return recordings;
}

std::vector<TranscriptFile> transcripts_in(const fs::path& folder, std::span<const Recording> recordings,
                                           const SoundChoice& sound, std::string_view extension) {
  const auto stem_of = [](const Recording& recording) { return fs::path(recording.place).replace_extension(); };
  std::map<fs::path, int> stems;
  for (const Recording& recording : recordings) ++stems[stem_of(recording)];
  std::set<fs::path> taken;
  std::vector<TranscriptFile> transcripts;
  for (const Recording& recording : recordings) {
    const auto [place, content] = identity_of(recording.file, sound);
    // The first name on this base that is the recording's own, or nobody's.
    const auto first_under = [&](const fs::path& base) -> TranscriptFile {
      for (int number = 1;; ++number) {
        const fs::path path =
            folder / fmt::format("{}{}{}", base.string(), number > 1 ? fmt::format("-{}", number) : "", extension);
        const std::string source = source_of(path);
        const bool is_known = !place.empty() && (source.starts_with(place) || source.ends_with(content));
        if ((!source.empty() && !is_known) || taken.contains(path)) continue;
        // A recording that has changed keeps its transcript's name, but needs a new transcript.
        return {path, fs::exists(path) && (!is_known || source.ends_with(content)), is_known};
      }
    };
    // An earlier call, with other recordings beside this one, may have chosen the other base.
    const std::array found = {first_under(stem_of(recording)), first_under(recording.place)};
    const auto* known = std::ranges::find_if(found, &TranscriptFile::is_known);
    transcripts.push_back(known != found.end() ? *known : found.at(stems[stem_of(recording)] > 1 ? 1 : 0));
    taken.insert(transcripts.back().path);
  }
  return transcripts;
}

void mark_source(const fs::path& transcript, const std::string& recording, const SoundChoice& sound) {
  const auto [place, content] = identity_of(recording, sound);
  const std::string mark = place + " " + content;
  // Where the file system has no such attributes, a later --skip-existing says that it cannot be sure.
  if (!place.empty()) setxattr(transcript.c_str(), kSourceAttribute, mark.data(), mark.size(), 0);
}

}  // namespace gloam::cli
