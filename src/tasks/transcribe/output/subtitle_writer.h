// Cues in the formats that players read.
#pragma once

#include <optional>

#include "tasks/transcribe/output/formats.h"
#include "tasks/transcribe/output/subtitles.h"

namespace gloam {

// Each call returns what to write next.
class SubtitleWriter {
 public:
  // A cue's end depends on the next one's start, so it waits for that, unless it is wanted `at_once`.
  SubtitleWriter(TranscriptFormat format, const SubtitleStyle& style, bool at_once);

  std::string begin() const;
  std::string add(Segment segment);
  std::string finish(double seconds);

 private:
  std::string cut(const Segment& segment);
  std::string write_held(double next_start);

  TranscriptFormat format_;
  SubtitleStyle style_;
  bool at_once_;
  std::optional<Segment> passage_;  // It waits for a segment that may belong with it.
  std::optional<Cue> held_;
  std::string speaker_;
  Index count_ = 0;
  double free_from_ = 0;
};

}  // namespace gloam
