// Saved voices: a folder for each, which holds its recording and a voice.json. docs/speaking.md has the format.
#pragma once

#include "base/file.h"
#include "tasks/speak/voice.h"

namespace gloam {

// Names differ only by more than case. Any number of processes may share a store.
class VoiceStore {
 public:
  // $GLOAM_VOICES, or gloam/voices in the user's data folder.
  VoiceStore();
  explicit VoiceStore(fs::path folder) : folder_(std::move(folder)) {}

  static bool is_name(std::string_view name);
  static void expect_name(std::string_view name);

  const fs::path& folder() const { return folder_; }
  bool has(std::string_view name) const;

  // Without their recordings, in order of name. A damaged one gets a warning.
  std::vector<Voice> list(Watcher& watcher) const;

  // "default" is the project's sample, unless a voice has been saved so.
  Voice load(std::string_view name) const;

  // Where a voice that load() gave is kept.
  std::vector<fs::path> files_of(const Voice& voice) const;

  // Replaces any voice of that name, in one step. Returns it as it was saved.
  Voice save(std::string_view name, Voice voice, Watcher& watcher) const;

  // False if there is no such voice.
  bool remove(std::string_view name) const;

 private:
  fs::path folder_of(std::string_view name) const;

  fs::path folder_;
};

}  // namespace gloam
