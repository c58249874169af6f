#include "tasks/transcribe/output/transcript_writer.h"

#include <fmt/ranges.h>
#include <zlib.h>

#include <cmath>

#include "base/json.h"
#include "text/unicode.h"

namespace gloam {
namespace {

using enum TranscriptFormat;

Index milliseconds_of(double seconds) { return std::llround(seconds * 1000); }
double to_the_millisecond(double seconds) { return static_cast<double>(milliseconds_of(seconds)) / 1000; }

double compression_ratio(std::string_view text) {
  std::vector<Bytef> packed(compressBound(text.size()));
  uLongf size = packed.size();
  compress(packed.data(), &size, reinterpret_cast<const Bytef*>(text.data()), text.size());
  return static_cast<double>(text.size()) / static_cast<double>(size);
}

// A cell that starts with a quote would swallow the rows after it.
std::string tsv_cell(std::string_view text) {
  if (!text.starts_with('"')) return std::string(text);
  std::string cell = "\"";
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + "\"";
}

void append_item(std::string& list, const std::string& item) { list.append(list.empty() ? "" : ",").append(item); }

}  // namespace

std::string diarized_segment(const Segment& segment, Index number) {
  return fmt::format(R"({{"type":"transcript.text.segment","id":"seg_{}","speaker":{},"start":{},"end":{},"text":{}}})",
                     number, json_string(segment.speaker), to_the_millisecond(segment.start),
                     to_the_millisecond(segment.end), json_string(segment.text));
}

TranscriptWriter::TranscriptWriter(TranscriptFormat format, std::string file_name, const TranscribeOptions& options)
    : format_(format),
      file_name_(std::move(file_name)),
      has_words_(options.word_times),
      has_speakers_(options.speakers.mode != SpeakerChoice::Mode::kNone),
      translates_(options.translates),
      subtitles_(format, options.subtitles, options.sound.live) {}

std::string TranscriptWriter::begin() const {
  return format_ == kTsv ? fmt::format("start\tend\t{}text\n", has_speakers_ ? "speaker\t" : "") : subtitles_.begin();
}

std::string TranscriptWriter::add(const Segment& segment) {
  if (format_ == kText)
    return fmt::format("{}{}{}\n", segment.speaker, segment.speaker.empty() ? "" : ": ", segment.text);
  if (format_ == kTsv) return rows_of(segment);
  if (format_ != kJson && format_ != kDiarizedJson) return subtitles_.add(segment);
  add_json(segment);
  return "";
}

std::string TranscriptWriter::rows_of(const Segment& segment) const {
  std::string rows;
  for (const Word& word :
       has_words_ ? segment.words : std::vector<Word>{{0, segment.text.size(), segment.start, segment.end}}) {
    rows += fmt::format("{}\t{}\t{}{}\n", milliseconds_of(word.start), milliseconds_of(word.end),
                        has_speakers_ ? segment.speaker + "\t" : "", tsv_cell(segment.text_of(word)));
  }
  return rows;
}

void TranscriptWriter::add_json(const Segment& segment) {
  // As in OpenAI's answers, a segment carries the space that parts it from the one before.
  std::string_view rest = segment.text;
  std::int32_t character = take_character(rest);
  const std::string text = (is_unspaced(character) && (ends_unspaced_ || count_ == 0) ? "" : " ") + segment.text;
  while (!rest.empty()) character = take_character(rest);
  ends_unspaced_ = is_unspaced(character);
  whole_text_ += text;

  const std::string speaker = segment.speaker.empty() ? "" : R"(,"speaker":)" + json_string(segment.speaker);
  for (const Word& word : has_words_ ? segment.words : std::vector<Word>()) {
    append_item(json_words_, fmt::format(R"({{"word":{},"start":{},"end":{}{}}})", json_string(segment.text_of(word)),
                                         to_the_millisecond(word.start), to_the_millisecond(word.end), speaker));
  }
  const Index number = count_++;
  if (format_ == kDiarizedJson) return append_item(json_segments_, diarized_segment(segment, number));
  const std::string language =
      segment.language != nullptr ? R"(,"language":)" + json_string(segment.language->name) : "";
  append_item(
      json_segments_,
      fmt::format(
          R"({{"id":{},"seek":{},"start":{},"end":{},"text":{},"tokens":[{}],"temperature":0.0,"avg_logprob":{:.6f},)"
          R"("compression_ratio":{:.4f},"no_speech_prob":{:.6f}{}{}}})",
          number, milliseconds_of(segment.piece_start) / 10, to_the_millisecond(segment.start),
          to_the_millisecond(segment.end), json_string(text), fmt::join(segment.tokens, ","),
          segment.mean_log_probability, compression_ratio(segment.text), segment.no_speech_probability, language,
          speaker));
}

std::string TranscriptWriter::finish(const RecordingSummary& summary) {
  if (format_ != kJson && format_ != kDiarizedJson) return subtitles_.finish(summary.seconds);
  return fmt::format(R"({{"file":{},"task":"{}","language":{},"duration":{},"text":{},"segments":[{}],{})"
                     R"("usage":{{"type":"duration","seconds":{}}}}})"
                     "\n",
                     json_string(file_name_), translates_ ? "translate" : "transcribe", json_string(summary.language),
                     to_the_millisecond(summary.seconds), json_string(trim(whole_text_)), json_segments_,
                     has_words_ ? fmt::format(R"("words":[{}],)", json_words_) : "", std::ceil(summary.seconds));
}

}  // namespace gloam
