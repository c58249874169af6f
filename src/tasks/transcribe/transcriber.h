// Speech to text, for recordings of any length.
#pragma once

#include <string>
#include <vector>

#include "tasks/engine.h"
#include "tasks/transcribe/options.h"
#include "tasks/transcribe/transcription.h"

namespace gloam {

class Transcriber {
 public:
  // The model must outlive it.
  Transcriber(const OpenModel& model, const RuntimeOptions& options, Watcher& watcher);

  // Hands over the segments in order, as they finish. `name` is for progress and warnings.
  RecordingSummary transcribe(AudioSource& source, const std::string& name, const TranscribeOptions& options,
                              const SegmentSink& on_segment, Watcher& watcher);

  // One recording, to be advanced by the caller. All that are in hand share one batch.
  std::unique_ptr<Transcription> begin(AudioSource& source, const std::string& name, const TranscribeOptions& options,
                                       SegmentSink on_segment, Watcher& watcher);

 private:
  Tokenizer tokenizer_;
  std::unique_ptr<Protocol> protocol_;
  Engine engine_;
  Index batch_;
  Scheduler scheduler_;
};

}  // namespace gloam
