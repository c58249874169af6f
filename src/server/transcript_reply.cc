#include "server/transcript_reply.h"

#include <cmath>

#include "server/documents.h"
#include "server/job_handle.h"
#include "text/unicode.h"

namespace gloam::server {

TranscriptReply::TranscriptReply(std::string format, bool streams, bool with_subtitles, const std::string& file_name,
                                 const TranscribeOptions& options)
    : format_(std::move(format)),
      streams_(streams),
      has_speakers_(options.speakers.mode != SpeakerChoice::Mode::kNone),
      json_(TranscriptFormat::kJson, file_name) {
  documents_.push_back({{format_of(format_), file_name, options}});
  if (!with_subtitles) return;
  for (const TranscriptFormat each : {TranscriptFormat::kSrt, TranscriptFormat::kVtt})
    documents_.push_back({{each, file_name, options}});
}

TranscriptFormat TranscriptReply::format_of(std::string_view format) {
  return format == "verbose_json" ? TranscriptFormat::kJson : format_named(format)->format;
}

std::string TranscriptReply::add(const Segment& segment) {
  const std::size_t before = json_.whole_text().size();
  json_.add(segment);
  for (Document& document : documents_) document.text += document.writer.add(segment);
  if (!streams_) return "";
  const std::string_view added = std::string_view(json_.whole_text()).substr(before);
  ToolJson fields = {{"type", "transcript.text.delta"},
                     {"delta", before == 0 ? trim(added) : added},
                     {"start", segment.start},
                     {"end", segment.end}};
  if (documents_.size() > 1) fields.update(editable_form(segment));
  const std::string delta = event(fields);
  return has_speakers_ ? delta + event(ToolJson::parse(diarized_segment(segment, count_++))) : delta;
}

std::string TranscriptReply::finish(const RecordingSummary& summary, const std::vector<std::string>& warnings) {
  for (Document& document : documents_) document.text += document.writer.finish(summary);
  const std::string text(trim(json_.whole_text()));
  if (streams_) {
    ToolJson done = {{"type", "transcript.text.done"}, {"text", text}};
    if (documents_.size() > 1) done["subtitles"] = {{"srt", documents_[1].text}, {"vtt", documents_[2].text}};
    if (!warnings.empty()) done["warnings"] = warnings;  // The headers left before most of them were known.
    return event(done);
  }
  if (format_ == "json")
    return json_text(
        {{"text", text}, {"usage", {{"type", "duration"}, {"seconds", std::lround(std::ceil(summary.seconds))}}}});
  return format_ == "text" && !has_speakers_ ? text + "\n" : documents_[0].text;
}

}  // namespace gloam::server
