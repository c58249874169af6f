// Speech to text, for recordings of any length.
#pragma once

#include <string>
#include <vector>

#include "tasks/transcribe/transcription.h"

namespace gloam {

struct TranscribeOptions {
  std::string language;  // Empty to detect it.
  std::vector<std::string> hot_words;
  std::string context;  // For Whisper: text whose words and style to follow.
  Sampling sampling;
  Index batch = 8;       // Pieces decoded at once, or fewer if memory is short.
  Index max_tokens = 0;  // For each piece; 0 for a cap that follows from its length.

  // Null to detect it. Throws for an unknown one.
  const Language* chosen_language() const {
    return language.empty() || language == "auto" ? nullptr : &language_named(language);
  }
};

class Transcriber {
 public:
  Transcriber(const OpenModel& model, const EngineOptions& engine_options, const TranscribeOptions& options,
              Watcher& watcher);

  // Hands over the segments in order, as they finish. `name` is for progress and warnings.
  RecordingSummary transcribe(AudioSource& source, const std::string& name, const SegmentSink& on_segment,
                              Watcher& watcher);

  // One recording, with its own options, to be advanced by the caller. All that are in hand share one batch.
  std::unique_ptr<Transcription> begin(AudioSource& source, const std::string& name, const TranscribeOptions& options,
                                       SegmentSink on_segment, Watcher& watcher);

 private:
  TranscribeOptions options_;
  Index batch_;
  bool in_waves_;
  Tokenizer tokenizer_;
  std::unique_ptr<Protocol> protocol_;
  Engine engine_;
  Scheduler scheduler_;
};

}  // namespace gloam
