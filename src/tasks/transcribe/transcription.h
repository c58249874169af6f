// One recording on its way through a recogniser.
#pragma once

#include <functional>
#include <list>
#include <string>

#include "audio/splitter.h"
#include "generate/scheduler.h"
#include "tasks/transcribe/hot_words.h"
#include "tasks/transcribe/protocol.h"

namespace gloam {

using SegmentSink = std::function<void(const Segment&)>;

// The parts of a recogniser that a transcription drives.
struct Recogniser {
  std::function<Tensor(std::span<const float> samples)> hear;
  Scheduler& scheduler;  // Other transcriptions may share it.
  std::unique_ptr<Protocol> protocol;
  HotWords hot_words;
  Index batch;       // Pieces decoded at once.
  Index max_tokens;  // For each piece; 0 for a cap that follows from its length.
  // No piece joins a batch that has begun, because going back to the encoder is dear.
  bool in_waves = false;
  Sampling sampling = {};
};

// Pieces are read, encoded and decoded a batch at a time, and leave in order, so memory does not grow with length.
class Transcription {
 public:
  // The sink gets the segments in order, as they finish. `name` is for progress and warnings.
  Transcription(Recogniser recogniser, AudioSource& source, std::string name, SegmentSink sink, Watcher& watcher);
  Transcription(const Transcription&) = delete;
  Transcription& operator=(const Transcription&) = delete;
  ~Transcription();

  // Reads or encodes one piece, or runs one pass of the decoder. False at the end.
  bool advance();

  // Of what has been read so far.
  RecordingSummary summary() const;

 private:
  struct Attempt {
    Piece piece;
    int splits = 0;  // How often the sound has been halved after a failure.
    bool started = false;
    Index ticket = 0;
    bool finished = false;
    Decoding decoding;
    Tokens words;
    std::vector<Segment> segments;
  };
  using Place = std::list<Attempt>::iterator;

  bool has_room() const;
  void read_piece();
  void start(Place attempt);
  bool observe(Attempt& attempt, std::span<const TokenId> generated, Logits& logits) const;
  void conclude(Place attempt, Generation generation);
  void retry_in_halves(Place attempt);
  void cut_off_loop(const Attempt& attempt, Tokens& generated) const;

  Recogniser recogniser_;
  std::string name_;
  Watcher& watcher_;
  const AudioSource& source_;
  Splitter splitter_;
  SegmentSink sink_;
  std::list<Attempt> attempts_;  // In the recording's order.
  Index decoding_ = 0;           // How many of them the scheduler has.
  Index length_ = 0;
  bool more_ = true;
  bool live_ = false;
  bool batch_begun_ = false;
};

}  // namespace gloam
