// A transcript in any of its formats.
#pragma once

#include "tasks/transcribe/options.h"
#include "tasks/transcribe/output/subtitle_writer.h"

namespace gloam {

// One of OpenAI's diarized segments, which is also an event of its streams.
std::string diarized_segment(const Segment& segment, Index number);

// Each call returns what to write next. All but JSON can be written as they grow.
class TranscriptWriter {
 public:
  TranscriptWriter(TranscriptFormat format, std::string file_name, const TranscribeOptions& options = {});

  std::string begin() const;
  std::string add(const Segment& segment);
  std::string finish(const RecordingSummary& summary);

  // For JSON: the text of all the segments so far, each with the space before it.
  const std::string& whole_text() const { return whole_text_; }

 private:
  std::string rows_of(const Segment& segment) const;
  void add_json(const Segment& segment);

  TranscriptFormat format_;
  std::string file_name_;
  bool has_words_;
  bool has_speakers_;
  bool translates_;
  SubtitleWriter subtitles_;
  Index count_ = 0;
  std::string whole_text_;
  std::string json_segments_;
  std::string json_words_;
  bool ends_unspaced_ = false;
};

}  // namespace gloam
