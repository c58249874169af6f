// How a kind of recogniser is prompted, and how its answers are read.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "audio/loudness.h"
#include "graph/logits.h"
#include "runtime/open_model.h"
#include "tasks/transcribe/languages.h"
#include "tasks/transcribe/segment.h"
#include "text/tokenizer.h"

namespace gloam {

// What becomes known of one piece while it is decoded.
struct Decoding {
  Index samples = 0;
  Loudness loudness;
  double no_speech_probability = 0;
  double mean_log_probability = 0;
};

struct Reading {
  std::vector<Segment> segments;  // With times from the start of the piece.
  // Where the model stopped listening, in samples, if speech goes on after that.
  std::optional<Index> unread_from;
};

class Protocol {
 public:
  virtual ~Protocol() = default;

  // A copy for one recording. Without a language, a model that can will detect it. `context` is text that might have
  // come before, whose words and style the model then follows.
  virtual std::unique_ptr<Protocol> for_recording(const Language* language, std::string_view context,
                                                  Watcher& watcher) = 0;
  virtual const Language* language() const = 0;

  virtual Tokens prompt(Index audio_rows) const = 0;

  // False for the tokens that frame the words: languages, timestamps.
  virtual bool is_word(TokenId token) const = 0;

  // Rules out the tokens that cannot come next. Pieces reach their first token in the recording's order.
  virtual void process_logits(std::span<const TokenId> generated, Logits& logits, Decoding& decoding) = 0;

  virtual Reading read(std::span<const TokenId> generated, const Decoding& decoding) const = 0;
};

std::unique_ptr<Protocol> whisper_protocol(const OpenModel& model, const Tokenizer& tokenizer);
std::unique_ptr<Protocol> glm_asr_protocol(const OpenModel& model, const Tokenizer& tokenizer);

}  // namespace gloam
