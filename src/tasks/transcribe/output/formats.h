// The forms that a transcript can take.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/file.h"

namespace gloam {

enum class TranscriptFormat : std::uint8_t { kText, kJson, kDiarizedJson, kTsv, kSrt, kVtt, kAss, kLrc };

struct NamedFormat {
  std::string_view name;
  std::string_view extension;
  std::string_view description;
  TranscriptFormat format;

  bool is_subtitles() const { return format >= TranscriptFormat::kSrt; }
  // Several recordings can share one file of it.
  bool can_be_joined() const { return format < TranscriptFormat::kTsv; }
};

inline constexpr auto kTranscriptFormats = std::to_array<NamedFormat>({
    {"text", ".txt", "plain text", TranscriptFormat::kText},
    {"json", ".json", "JSON", TranscriptFormat::kJson},
    {"srt", ".srt", "SubRip", TranscriptFormat::kSrt},
    {"vtt", ".vtt", "WebVTT", TranscriptFormat::kVtt},
    {"ass", ".ass", "ASS subtitles", TranscriptFormat::kAss},
    {"lrc", ".lrc", "LRC lyrics", TranscriptFormat::kLrc},
    {"tsv", ".tsv", "a table", TranscriptFormat::kTsv},
    {"diarized_json", ".json", "JSON", TranscriptFormat::kDiarizedJson},
});

// Each gives null if there is none.
const NamedFormat* format_named(std::string_view name);
const NamedFormat* format_of_extension(const fs::path& path);

// Warns if a file of this name would pass for another format than the one that it is to hold, as x.docx would.
void warn_of_misleading_extension(const fs::path& path, const NamedFormat& format, Watcher& watcher);

}  // namespace gloam
