// The sound of any audio or video that FFmpeg decodes.
#pragma once

#include <memory>

#include "audio/source.h"
#include "base/file.h"

namespace gloam {

// "-" is standard input. The format is recognised by content, or by extension if it has no signature. Nothing else is
// opened on its behalf: a playlist is an error. Gaps in the timestamps become silence, so that positions are on the
// file's own timeline.
std::unique_ptr<AudioSource> open_media(const fs::path& path, Watcher& watcher, const SoundChoice& choice = {});

// The same for a file's bytes, which must outlive the source. `name` is for messages, and gives the extension
// unless there is a `file_name`.
std::unique_ptr<AudioSource> open_media_bytes(std::string_view content, const std::string& name, Watcher& watcher,
                                              Index rate = kSampleRate, const std::string& file_name = "",
                                              const SoundChoice& choice = {});

// Samples in memory, which must outlive the source, with the channels of each frame side by side.
std::unique_ptr<AudioSource> open_samples(std::span<const float> samples, int channels, int rate,
                                          const SoundChoice& choice = {});

}  // namespace gloam
