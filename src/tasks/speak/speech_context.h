// What the Llama is shown before a piece: the voice, and as many of the latest pieces as fit.
#pragma once

#include <deque>

#include "models/facts.h"

namespace gloam {

class SpeechContext {
 public:
  SpeechContext(SpeechFacts tokens, Tokens transcript, Tokens codes)
      : tokens_(tokens), held_{{std::move(transcript), std::move(codes)}} {}

  // All the text, begin-of-audio, and then all the codes. It forgets what leaves no room for the new speech.
  Tokens prompt_for(const Tokens& text);

  void add(Tokens text, Tokens codes) { held_.push_back({std::move(text), std::move(codes)}); }

 private:
  struct Spoken {
    Tokens text;
    Tokens codes;
  };

  SpeechFacts tokens_;
  std::deque<Spoken> held_;  // The first is the voice, which always stays.
};

}  // namespace gloam
