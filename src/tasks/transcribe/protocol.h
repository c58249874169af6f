// How a kind of recogniser is prompted, and how its answers are read.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "audio/piece.h"
#include "graph/logits.h"
#include "runtime/open_model.h"
#include "tasks/transcribe/options.h"
#include "tasks/transcribe/segment.h"
#include "text/tokenizer.h"

namespace gloam {

// What is known of one piece while it is decoded.
struct Decoding {
  Piece piece;
  const Language* language = nullptr;  // For a piece that is heard again, it starts as that of the first hearing.
  bool is_first_hearing = true;
  bool may_mix_languages = false;
  double no_speech_probability = 0;
};

class Protocol {
 public:
  virtual ~Protocol() = default;

  // A copy for one recording. Throws for options that the model cannot honour.
  virtual std::unique_ptr<Protocol> for_recording(const TranscribeOptions& options, Watcher& watcher) = 0;

  virtual Tokens prompt(Index audio_rows) const = 0;

  // False for the tokens that frame the words: languages, timestamps.
  virtual bool is_word(TokenId token) const = 0;

  // Rules out the tokens that cannot come next. First hearings reach their first token in the recording's order.
  virtual void process_logits(std::span<const TokenId> generated, Logits& logits, Decoding& decoding) = 0;

  // The segments, with times from the start of the piece. Each has a run of the tokens, in their order.
  virtual std::vector<Segment> read(std::span<const TokenId> generated, const Decoding& decoding) const = 0;
};

bool is_multilingual(const OpenModel& whisper);
std::unique_ptr<Protocol> whisper_protocol(const OpenModel& model, const Tokenizer& tokenizer);
std::unique_ptr<Protocol> glm_asr_protocol(const OpenModel& model, const Tokenizer& tokenizer);

}  // namespace gloam
