#include "tasks/transcribe/transcript_writer.h"

#include <fmt/ranges.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/ascii.h"
#include "base/json.h"
#include "tasks/transcribe/subtitles.h"
#include "text/unicode.h"

namespace gloam {
namespace {

constexpr Index kShortestCueMilliseconds = 200;

Index milliseconds_of(double seconds) { return std::llround(seconds * 1000); }
double to_the_millisecond(double seconds) { return static_cast<double>(milliseconds_of(seconds)) / 1000; }

std::string clock_time(Index milliseconds, char decimal_mark) {
  const Index seconds = milliseconds / 1000;
  return fmt::format("{:02}:{:02}:{:02}{}{:03}", seconds / 3600, seconds / 60 % 60, seconds % 60, decimal_mark,
                     milliseconds % 1000);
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

double compression_ratio(std::string_view text) {
  std::vector<Bytef> packed(compressBound(text.size()));
  uLongf size = packed.size();
  compress(packed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size());
  return static_cast<double>(text.size()) / static_cast<double>(size);
}

}  // namespace

void warn_of_misleading_extension(const fs::path& path, TranscriptFormat format, Watcher& watcher) {
  // There are too many formats to list, so these are the extensions that promise none.
  constexpr auto kNeutral = std::to_array<std::string_view>({".txt", ".text", ".md", ".log", ".out", ".tmp"});
  constexpr auto kOwn = std::to_array<std::string_view>({".txt", ".json", ".srt", ".vtt"});
  constexpr auto kNames = std::to_array<std::string_view>({"plain text", "JSON", "SubRip", "WebVTT"});
  std::string extension = ascii_lower(path.extension().string());
  if (extension == ".jsonl" || extension == ".ndjson") extension = ".json";
  const bool is_number = extension.find_first_not_of(".0123456789") == std::string::npos;  // Or there is none.
  const auto index = static_cast<std::size_t>(format);
  if (is_number || extension == kOwn[index] || std::ranges::count(kNeutral, extension) > 0) return;
  watcher.warn(fmt::format("{} will hold {}, whatever its extension suggests; the formats are {}", path.string(),
                           kNames[index], fmt::join(kOwn, ", ")));
}

std::string TranscriptWriter::begin() const { return format_ == TranscriptFormat::kVtt ? "WEBVTT\n\n" : ""; }

std::string TranscriptWriter::add(const Segment& segment) {
  if (format_ == TranscriptFormat::kText) return segment.text + "\n";
  if (format_ != TranscriptFormat::kJson) return add_cues(segment);
  add_json(segment);
  return "";
}

std::string TranscriptWriter::add_cues(const Segment& segment) {
  const bool srt = format_ == TranscriptFormat::kSrt;
  std::string out;
  for (const Cue& cue : cues_of(segment)) {
    const Index start = std::max(last_cue_end_, milliseconds_of(cue.start));
    last_cue_end_ = std::max(start + kShortestCueMilliseconds, milliseconds_of(cue.end));
    if (srt) out += fmt::format("{}\n", ++count_);
    out += fmt::format("{} --> {}\n", clock_time(start, srt ? ',' : '.'), clock_time(last_cue_end_, srt ? ',' : '.'));
    for (const std::string& line : cue.lines) out += (srt ? escape_for_srt(line) : escape_for_vtt(line)) + "\n";
    out += "\n";
  }
  return out;
}

void TranscriptWriter::add_json(const Segment& segment) {
  // As in OpenAI's answers, a segment carries the space that parts it from the one before.
  std::string_view rest = segment.text;
  std::int32_t character = take_character(rest);
  const std::string text = (is_unspaced(character) && (ends_unspaced_ || count_ == 0) ? "" : " ") + segment.text;
  while (!rest.empty()) character = take_character(rest);
  ends_unspaced_ = is_unspaced(character);
  whole_text_ += text;
  json_segments_ += fmt::format(
      R"({}{{"id":{},"seek":{},"start":{},"end":{},"text":{},"tokens":[{}],"temperature":0.0,"avg_logprob":{:.6f},)"
      R"("compression_ratio":{:.4f},"no_speech_prob":{:.6f}}})",
      count_ > 0 ? "," : "", count_, milliseconds_of(segment.piece_start) / 10, to_the_millisecond(segment.start),
      to_the_millisecond(segment.end), json_string(text), fmt::join(segment.tokens, ","), segment.mean_log_probability,
      compression_ratio(segment.text), segment.no_speech_probability);
  ++count_;
}

std::string TranscriptWriter::finish(const RecordingSummary& summary) const {
  if (format_ != TranscriptFormat::kJson) return "";
  return fmt::format(R"({{"file":{},"task":"transcribe","language":{},"duration":{},"text":{},"segments":[{}],)"
                     R"("usage":{{"type":"duration","seconds":{}}}}})"
                     "\n",
                     json_string(file_name_), json_string(summary.language), to_the_millisecond(summary.seconds),
                     json_string(trim(whole_text_)), json_segments_, std::ceil(summary.seconds));
}

}  // namespace gloam
