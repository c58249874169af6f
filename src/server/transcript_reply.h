// A transcript in the form that a request asks for.
#pragma once

#include "tasks/transcribe/output/transcript_writer.h"

namespace gloam::server {

// Each call returns what to send.
class TranscriptReply {
 public:
  // `format` is the request's response_format.
  TranscriptReply(std::string format, bool streams, bool with_subtitles, const std::string& file_name,
                  const TranscribeOptions& options);

  static TranscriptFormat format_of(std::string_view format);

  std::string add(const Segment& segment);
  std::string finish(const RecordingSummary& summary, const std::vector<std::string>& warnings);

 private:
  struct Document {
    TranscriptWriter writer;
    std::string text = writer.begin();
  };

  std::string format_;
  bool streams_;
  bool has_speakers_;
  Index count_ = 0;
  TranscriptWriter json_;            // For the whole text.
  std::vector<Document> documents_;  // The one that was asked for, and then any subtitles for a stream's end.
};

}  // namespace gloam::server
