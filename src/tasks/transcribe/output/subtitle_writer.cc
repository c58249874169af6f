#include "tasks/transcribe/output/subtitle_writer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "tasks/transcribe/words.h"
#include "text/unicode.h"

namespace gloam {
namespace {

using enum TranscriptFormat;

constexpr double kLeastCueSeconds = 0.2;  // Even if the next must wait for it.
constexpr double kLeastGapSeconds = 0.08;
constexpr double kLyricPauseSeconds = 1;

constexpr const char* kAssHeader = R"([Script Info]
ScriptType: v4.00+
WrapStyle: 2
PlayResX: 1920
PlayResY: 1080

[V4+ Styles]
Format: Name, Fontname, Fontsize, PrimaryColour, OutlineColour, BorderStyle, Outline, Shadow, Alignment, MarginV
Style: Default,Arial,60,&H00FFFFFF,&H00000000,1,3,0,2,60

[Events]
Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text
)";

std::string clock_time(double time, TranscriptFormat format) {
  const Index milliseconds = std::llround(time * 1000);
  const Index seconds = milliseconds / 1000;
  if (format == kLrc) return fmt::format("[{:02}:{:02}.{:02}]", seconds / 60, seconds % 60, milliseconds % 1000 / 10);
  if (format == kAss)
    return fmt::format("{}:{:02}:{:02}.{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60,
                       milliseconds % 1000 / 10);
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", seconds / 3600, seconds / 60 % 60, seconds % 60,
                     format == kSrt ? ',' : '.', milliseconds % 1000);
}

std::string escape_for_vtt(std::string_view line) {
  std::string escaped;
  for (const char c : line) {
    switch (c) {
      case '&':
        escaped += "&amp;";
        break;
      case '<':
        escaped += "&lt;";
        break;
      case '>':
        escaped += "&gt;";
        break;
      default:
        escaped += c;
    }
  }
  return escaped;
}

// SubRip has no escapes. An invisible word joiner keeps players from seeing a tag, an override or a timing line.
std::string escape_for_srt(std::string_view line) {
  std::string escaped;
  for (const char c : line) {
    if ((c == '>' && escaped.ends_with("--")) || escaped.ends_with('<') || escaped.ends_with('{')) escaped += "\u2060";
    escaped += c;
  }
  return escaped;
}

// In ASS, braces hide what they hold and a backslash starts a command. In LRC, brackets make a tag. Neither has escapes
// that every player knows, so these get their full-width twins.
std::string with_twins(std::string_view line, std::string_view marks) {
  std::string escaped;
  for (const char c : line)
    escaped += marks.find(c) == std::string_view::npos ? std::string(1, c) : utf8_of(0xFEE0 + c);
  return escaped;
}

std::string escaped(std::string_view line, TranscriptFormat format) {
  return format == kSrt   ? escape_for_srt(line)
         : format == kVtt ? escape_for_vtt(line)
                          : with_twins(line, format == kAss ? "{}\\" : "[]<>");
}

}  // namespace

SubtitleWriter::SubtitleWriter(TranscriptFormat format, const SubtitleStyle& style, bool at_once)
    : format_(format), style_(style), at_once_(at_once) {
  if (format == kLrc) style_.lines = 1;
}

std::string SubtitleWriter::begin() const { return format_ == kVtt ? "WEBVTT\n\n" : format_ == kAss ? kAssHeader : ""; }

std::string SubtitleWriter::add(Segment segment) {
  if (segment.words.empty()) estimate_word_times(segment);
  if (at_once_) return cut(segment);
  if (passage_ && belong_together(*passage_, segment)) {
    append(*passage_, segment);
    return "";
  }
  const std::optional<Segment> ended = std::exchange(passage_, std::move(segment));
  return ended ? cut(*ended) : "";
}

std::string SubtitleWriter::cut(const Segment& segment) {
  // WebVTT and ASS have a place for the speaker. In the others, the text names each new one.
  const bool names_speaker =
      std::exchange(speaker_, segment.speaker) != segment.speaker && (format_ == kSrt || format_ == kLrc);
  std::string label = names_speaker ? segment.speaker + ": " : "";
  std::string out;
  for (Cue& cue : cues_of(segment, style_, std::ssize(label))) {
    cue.lines[0].insert(0, std::exchange(label, ""));
    out += write_held(cue.start);
    cue.start = std::max(cue.start, free_from_);
    held_ = std::move(cue);
  }
  return at_once_ ? out + write_held(segment.end + kLeastGapSeconds) : out;
}

std::string SubtitleWriter::finish(double seconds) {
  const std::string last = passage_ ? cut(*passage_) : "";
  return last + write_held(seconds + kLeastGapSeconds);
}

std::string SubtitleWriter::write_held(double next_start) {
  if (!held_) return "";
  Cue cue = std::move(*held_);
  held_.reset();
  cue.end = std::max(lingering_end(cue, next_start, style_), cue.start + kLeastCueSeconds);
  free_from_ = cue.end + kLeastGapSeconds;
  for (std::string& line : cue.lines) line = escaped(line, format_);
  const std::string start = clock_time(cue.start, format_);
  const std::string end = clock_time(cue.end, format_);
  switch (format_) {
    case kSrt:
      return fmt::format("{}\n{} --> {}\n{}\n\n", ++count_, start, end, fmt::join(cue.lines, "\n"));
    case kVtt:
      return fmt::format("{} --> {}\n{}{}\n\n", start, end, cue.speaker.empty() ? "" : "<v " + cue.speaker + ">",
                         fmt::join(cue.lines, "\n"));
    case kAss:
      return fmt::format("Dialogue: 0,{},{},Default,{},0,0,0,,{}\n", start, end, cue.speaker,
                         fmt::join(cue.lines, "\\N"));
    default:  // A line of lyrics stays until the next, so an empty one clears it.
      return fmt::format("{}{}\n{}", start, cue.lines[0], next_start - cue.end > kLyricPauseSeconds ? end + "\n" : "");
  }
}

}  // namespace gloam
