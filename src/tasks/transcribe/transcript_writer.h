// A transcript as text, subtitles or OpenAI's verbose_json.
#pragma once

#include <cstdint>
#include <string>

#include "base/file.h"
#include "tasks/transcribe/segment.h"

namespace gloam {

enum class TranscriptFormat : std::uint8_t { kText, kJson, kSrt, kVtt };

// Warns if a file of this name would pass for another format than the one that it is to hold, as x.ass would.
void warn_of_misleading_extension(const fs::path& path, TranscriptFormat format, Watcher& watcher);

// Each call returns what to write next. All but JSON can be written as they grow.
class TranscriptWriter {
 public:
  TranscriptWriter(TranscriptFormat format, std::string file_name)
      : format_(format), file_name_(std::move(file_name)) {}

  std::string begin() const;
  std::string add(const Segment& segment);
  std::string finish(const RecordingSummary& summary) const;

  // For JSON: the text of all the segments so far, each with the space before it.
  const std::string& whole_text() const { return whole_text_; }

 private:
  std::string add_cues(const Segment& segment);
  void add_json(const Segment& segment);

  TranscriptFormat format_;
  std::string file_name_;
  Index count_ = 0;         // Of cues, or of segments.
  Index last_cue_end_ = 0;  // In milliseconds.
  std::string whole_text_;
  std::string json_segments_;
  bool ends_unspaced_ = false;
};

}  // namespace gloam
