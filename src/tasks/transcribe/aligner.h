// Measures when each word of a given text is said, from where Whisper's decoder looks as it reads that text.
#pragma once

#include "audio/piece.h"
#include "tasks/engine.h"
#include "tasks/transcribe/segment.h"
#include "text/tokenizer.h"

namespace gloam {

class Aligner {
 public:
  // True for a Whisper checkpoint on a back end that shows its attention.
  static bool can_use(const Engine& engine);

  // Both must outlive it.
  Aligner(Engine& engine, const Tokenizer& tokenizer);

  // Gives the segments their words, and their words' start and end. All times are the piece's. `rows` are what this
  // aligner's own encoder made of the piece, or else empty.
  void align(const Piece& piece, Tensor rows, std::span<Segment> segments, Watcher& watcher);

 private:
  class Reader;
  struct Head {
    Index layer;
    Index index;
  };

  Engine& engine_;
  const Tokenizer& tokenizer_;
  Index head_size_;
  std::vector<Head> heads_;  // Those that follow the speech.
  bool multilingual_;
};

}  // namespace gloam
