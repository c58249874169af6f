// One recording on its way to text: find the speech, recognise it, time its words, and say who speaks.
#pragma once

#include <chrono>
#include <map>

#include "audio/speech_packer.h"
#include "tasks/transcribe/aligner.h"
#include "tasks/transcribe/diarizer.h"
#include "tasks/transcribe/recognition.h"
#include "tasks/transcribe/script.h"
#include "tasks/transcribe/speech_detector.h"

namespace gloam {

using SegmentSink = std::function<void(const Segment&)>;

// The models around the recogniser. Each is null unless the options need it.
struct Helpers {
  SpeechDetector* detector = nullptr;
  Aligner* aligner = nullptr;
  bool aligner_is_recogniser = false;
  SpeakerEncoder* speaker_encoder = nullptr;
};

// Memory does not grow with the recording's length, but for the text and a kilobyte a window when speakers are sought.
class Transcription {
 public:
  // The sink gets the segments in order, as they finish. `name` is for progress and warnings.
  Transcription(Recogniser recogniser, Helpers helpers, TranscribeOptions options, AudioSource& source,
                std::string name, SegmentSink sink, Watcher& watcher);

  // Does a bounded part of the work. False at the end.
  bool advance();

  // True if it was asked to be, or once the sound is seen to arrive about as fast as it is spoken.
  bool is_live() const { return is_live_; }
  // Ends the recording here, and goes on with what has been heard.
  void stop();

  // Of what has been read so far.
  RecordingSummary summary() const;

  // If set, live sound is also heard before its sentence has ended. The text is replaced by the next, or by a segment.
  std::function<void(std::string_view text)> on_provisional;

 private:
  Recogniser watching_hearings(Recogniser recogniser);
  void prepare(const Piece& piece, const Tensor& rows, std::span<Segment> segments);
  void align(const Piece& piece, const Tensor& rows, std::span<Segment> segments);
  void feed();
  void read_block();
  std::vector<Segment> script_in(Script& script, const RecognisedPiece& heard);
  void deliver(RecognisedPiece& result);
  void send(const Segment& segment);
  void finish();

  Helpers helpers_;
  TranscribeOptions options_;
  AudioSource& source_;
  std::string name_;
  SegmentSink sink_;
  Watcher& watcher_;

  SpeechDetector::Memory detector_memory_;
  SpeechPacker packer_;
  Recognition recognition_;
  std::optional<Script> script_;
  std::optional<Diarizer> diarizer_;
  std::vector<Segment> unlabelled_;

  Index length_ = 0;
  Index provisional_at_ = 0;
  double sent_until_ = 0;
  std::chrono::duration<double> waited_{};
  std::map<std::string_view, double> seconds_by_language_;
  bool is_live_;
  bool is_stopped_ = false;
  bool is_read_ = false;
  bool is_packed_ = false;
};

}  // namespace gloam
