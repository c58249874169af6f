#include "tasks/speak/voice_store.h"

#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <nlohmann/json.hpp>

#include "base/ascii.h"
#include "base/atomic_folder.h"
#include "base/error.h"
#include "base/json.h"
#include "base/system.h"
#include "tasks/speak/voice_features.h"
#include "text/pattern.h"
#include "text/unicode.h"

namespace gloam {
namespace {

// Raise it when a voice of the earlier form would be misread, and go on reading that form.
constexpr int kVoiceFormat = 1;
constexpr const char* kVoiceFile = "voice.json";
constexpr double kLatestSecond = 3600;
constexpr double kLongestSeconds = 30;

Voice read_description(const fs::path& folder) {
  const Json json = Json::read(folder / kVoiceFile);
  if (json["format"].integer(1, 1'000'000) > kVoiceFormat)
    json["format"].reject("is that of a later gloam; update this one");
  Voice voice{.name = folder.filename(),
              .file_name = json["recording"].string(),
              .start = json["start"].number(),
              .end = json["end"].number(),
              .transcript = json["transcript"].string(),
              .created_at = json["created_at"].integer(0, Index{1} << 48),
              .consent = json["consent"].string_or(""),
              .description = json["description"].string_or("")};
  if (!stays_inside(voice.file_name)) json["recording"].reject("names a file outside the voice's folder");
  if (voice.start < 0 || voice.end <= voice.start || voice.end > std::min(kLatestSecond, voice.start + kLongestSeconds))
    json["end"].reject(fmt::format("must lie at most {} s after start", kLongestSeconds));
  return voice;
}

}  // namespace

VoiceStore::VoiceStore() : folder_(environment("GLOAM_VOICES").value_or(user_data_folder() / "gloam/voices")) {}

bool VoiceStore::is_name(std::string_view name) {
  static const Pattern kName(R"(\A[\p{L}\p{N}_][\p{L}\p{M}\p{N}_. -]{0,49}(?<! )\z)");
  return repair_utf8(name) == name && kName.occurs_in(name);
}

void VoiceStore::expect_name(std::string_view name) {
  if (!is_name(name))
    fail<UsageError>("{:?} cannot name a voice: use up to 50 letters, digits, spaces, dots, dashes and underscores",
                     name.substr(0, 200));
}

fs::path VoiceStore::folder_of(std::string_view name) const {
  expect_name(name);
  const std::string plain = to_lower(to_nfc(name));
  if (fs::exists(folder_ / plain) || !fs::exists(folder_)) return folder_ / plain;
  // One that was copied in may be spelled otherwise.
  for (const fs::path& path : fs::directory_iterator(folder_)) {
    if (to_lower(to_nfc(repair_utf8(path.filename().string()))) == plain) return path;
  }
  return folder_ / plain;
}

bool VoiceStore::has(std::string_view name) const { return is_name(name) && fs::exists(folder_of(name) / kVoiceFile); }

std::vector<Voice> VoiceStore::list(Watcher& watcher) const {
  std::vector<Voice> voices;
  if (!fs::exists(folder_)) return voices;
  for (const fs::path& path : fs::directory_iterator(folder_)) {
    try {
      if (has(path.filename().string())) voices.push_back(read_description(path));
    } catch (const Error& error) {
      watcher.warn(error.what());
    }
  }
  std::ranges::sort(voices, {}, &Voice::name);
  return voices;
}

Voice VoiceStore::load(std::string_view name) const {
  if (!has(name)) {
    if (ascii_lower(name) == "default") return default_voice();
    fail<UsageError>("there is no voice {:?}; `gloam voices list` shows those that are saved", name.substr(0, 200));
  }
  // Its two files must be of one voice, even while that is being replaced.
  const fs::path folder = folder_of(name);
  for (;;) {
    const auto written = fs::last_write_time(folder / kVoiceFile);
    Voice voice = read_description(folder);
    voice.recording = read_file(folder / voice.file_name, kMaxRecordingBytes);
    if (written == fs::last_write_time(folder / kVoiceFile)) return voice;
  }
}

std::vector<fs::path> VoiceStore::files_of(const Voice& voice) const {
  return {folder_ / voice.name / kVoiceFile, folder_ / voice.name / voice.file_name};
}

Voice VoiceStore::save(std::string_view name, Voice voice, Watcher& watcher) const {
  static const Pattern kExtension(R"(\A\.[A-Za-z0-9]{1,8}\z)");
  const fs::path folder = folder_of(name);
  if (fs::exists(folder) && !fs::is_empty(folder) && !has(name))
    fail("{} holds something other than a voice; choose another name", folder.string());
  const std::string extension = repair_utf8(fs::path(voice.file_name).extension().string());
  voice.name = folder.filename();
  voice.file_name = "recording" + (kExtension.occurs_in(extension) ? extension : "");
  voice.created_at = std::time(nullptr);
  const nlohmann::ordered_json json = {{"format", kVoiceFormat},
                                       {"recording", voice.file_name},
                                       {"start", voice.start},
                                       {"end", voice.end},
                                       {"transcript", voice.transcript},
                                       {"created_at", voice.created_at},
                                       {"consent", repair_utf8(voice.consent)},
                                       {"description", repair_utf8(voice.description)}};
  AtomicFolder output(folder, watcher);
  write_file(output.draft() / voice.file_name, voice.recording);
  write_file(output.draft() / kVoiceFile, json.dump(2) + "\n");
  output.commit();
  forget_features(voice.name);
  return voice;
}

bool VoiceStore::remove(std::string_view name) const {
  if (!has(name)) return false;
  const fs::path folder = folder_of(name);
  const fs::path hidden = folder_ / fmt::format(".removed-{}", gettid());
  fs::remove_all(hidden);
  fs::rename(folder, hidden);
  fs::remove_all(hidden);
  forget_features(folder.filename());
  return true;
}

}  // namespace gloam
