// The recordings that a call names, and where their transcripts go in a folder.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "audio/source.h"
#include "base/file.h"

namespace gloam::cli {

struct Recording {
  std::string file;
  fs::path place;  // Its name, after any folders between it and the folder that was given.
};

// A folder stands for the audio and video in it and below it, by their extensions.
std::vector<Recording> find_recordings(std::span<const std::string> inputs);

struct TranscriptFile {
  fs::path path;
  bool exists = false;
  bool is_known = false;  // To be of this recording.
};

// Each transcript is named after its recording. Recordings of one name keep their extensions. If that is not enough, or
// if the folder has another recording's transcript under that name, they are numbered.
std::vector<TranscriptFile> transcripts_in(const fs::path& folder, std::span<const Recording> recordings,
                                           const SoundChoice& sound, std::string_view extension);

// Notes on a transcript, in an extended attribute, which recording it is of.
void mark_source(const fs::path& transcript, const std::string& recording, const SoundChoice& sound);

}  // namespace gloam::cli
