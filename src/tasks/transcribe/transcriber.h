// Speech to text, for recordings of any length.
#pragma once

#include <string>
#include <vector>

#include "tasks/engine.h"
#include "tasks/load_options.h"
#include "tasks/transcribe/options.h"
#include "tasks/transcribe/transcription.h"

namespace gloam {

inline constexpr const char* kUsualAligner = "openai/whisper-base";

class Transcriber {
 public:
  // The model must outlive it.
  Transcriber(const OpenModel& model, const LoadOptions& load, Watcher& watcher);

  // Hands over the segments in order, as they finish. `name` is for progress and warnings.
  RecordingSummary transcribe(AudioSource& source, const std::string& name, const TranscribeOptions& options,
                              const SegmentSink& on_segment, Watcher& watcher);

  // One recording, to be advanced by the caller. All that are in hand share one batch.
  std::unique_ptr<Transcription> begin(AudioSource& source, const std::string& name, const TranscribeOptions& options,
                                       SegmentSink on_segment, Watcher& watcher);

 private:
  // A Whisper that is loaded only to time words.
  struct AligningModel {
    AligningModel(const fs::path& path, const RuntimeOptions& options, Watcher& watcher);
    OpenModel opened;
    Tokenizer tokenizer;
    Engine engine;
  };

  // Each is loaded when it is first needed.
  Helpers helpers_for(const TranscribeOptions& options, Watcher& watcher);
  void load_aligner(bool is_required, Watcher& watcher);

  LoadOptions load_;
  Tokenizer tokenizer_;
  std::unique_ptr<Protocol> protocol_;
  Engine engine_;
  Index batch_;
  Scheduler scheduler_;
  std::optional<SpeechDetector> detector_;
  std::optional<AligningModel> aligning_model_;
  std::optional<Aligner> aligner_;
  std::optional<SpeakerEncoder> speaker_encoder_;
};

}  // namespace gloam
