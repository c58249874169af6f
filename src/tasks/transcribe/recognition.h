// Pieces of one recording on their way through a recogniser. Whatever it gets wrong in a piece, it hears again.
#pragma once

#include <functional>
#include <list>

#include "generate/scheduler.h"
#include "tasks/transcribe/hot_words.h"
#include "tasks/transcribe/verdict.h"

namespace gloam {

// The parts of a recogniser that a recognition drives.
struct Recogniser {
  std::function<Tensor(std::span<const float> samples)> hear;
  Scheduler& scheduler;  // Other recordings may share it.
  std::unique_ptr<Protocol> protocol;
  HotWords hot_words;
  Index batch;  // Pieces decoded at once.
  // No piece joins a batch that has begun, because going back to the encoder is dear.
  bool in_waves = false;
  // Is shown the segments that are kept from each hearing, with its piece and the encoder's rows for that.
  std::function<void(const Piece& piece, const Tensor& rows, std::span<Segment> segments)> on_hearing;
};

struct RecognisedPiece {
  Piece piece;
  bool is_provisional = false;    // It is heard only once.
  Tensor rows;                    // The encoder's.
  std::vector<Segment> segments;  // In order, with times from the start of the piece.
};

// Pieces are encoded and decoded a batch at a time, and leave in order.
class Recognition {
 public:
  // `name` is for warnings. The options must outlive it.
  Recognition(Recogniser recogniser, const TranscribeOptions& options, std::string name, Watcher& watcher);
  Recognition(const Recognition&) = delete;
  Recognition& operator=(const Recognition&) = delete;
  ~Recognition();

  bool is_idle() const { return jobs_.empty(); }
  // True if another piece would be started at once.
  bool wants_piece() const;
  void add(Piece piece, bool is_provisional = false);

  // Encodes one piece, or runs one pass of the decoder, or looks at one result.
  void advance();
  std::optional<RecognisedPiece> take();

 private:
  struct Job {
    RecognisedPiece result;
    Index hearings = 0;  // That have not been concluded.
  };

  // One run of the model, on a job's piece or on a part of it.
  struct Hearing {
    Job* job;
    Decoding decoding;
    Index offset = 0;
    int depth = 0;                  // How many hearings led to it.
    bool fills_gap = false;         // It is of speech that had no words.
    std::vector<Segment> fallback;  // Doubtful words for the same speech, with the times of its own piece.
    Index ticket = 0;               // 0 until it has started.
    Tensor rows;
    std::optional<Generation> generation;
  };

  bool has_room() const;
  void start(Hearing& hearing);
  Tokens words_among(std::span<const TokenId> tokens) const;
  void conclude(Hearing& hearing, Generation& generation);
  Hearing& hear_again(const Hearing& hearing, Index from, Index to);
  void keep(const Hearing& hearing, std::vector<Segment> segments) const;
  void warn_of(const Hearing& hearing, Index from, Index to, std::string_view problem);

  Recogniser recogniser_;
  const TranscribeOptions& options_;
  std::string name_;
  Watcher& watcher_;
  Sampling sampling_;
  std::list<Job> jobs_;  // In the recording's order.
  std::list<Hearing> hearings_;
  Index decoding_ = 0;  // How many of those the scheduler has.
  bool batch_begun_ = false;
};

}  // namespace gloam
