// One text on its way to sound.
#pragma once

#include "tasks/speak/options.h"
#include "tasks/speak/speaker.h"
#include "tasks/speak/speech_context.h"

namespace gloam {

// Receives sound at 24 kHz.
using SoundSink = std::function<void(std::span<const float> samples)>;

class Narration {
 public:
  // `pieces` are spoken_pieces()'. The speaker must outlive the narration.
  Narration(Speaker& speaker, VoiceFeatures voice, const std::string& transcript, std::vector<std::string> pieces,
            const SpeakOptions& options, SoundSink sink);
  Narration(const Narration&) = delete;
  Narration& operator=(const Narration&) = delete;
  ~Narration();

  // Does whatever does not wait for the speaker's scheduler, whose step() should come between calls. False at the end.
  bool advance(Watcher& watcher);

  // Both in turn, to the end.
  void run(Watcher& watcher);

  Index text_tokens() const { return text_tokens_; }
  Index codes_made() const { return codes_made_; }

 private:
  // The piece in hand.
  struct Utterance {
    Tokens text;
    Index ticket = 0;
    Tokens codes;
    std::optional<Finish> finish;

    std::size_t chunks_spoken = 0;
    Index codes_spoken = 0;
    Index samples_given = 0;
    std::vector<float> fading;  // The sound that followed those samples in the last run.
    FlowHistory history;
  };

  void begin_piece();
  void speak(Utterance& utterance, Index codes, Index look_ahead, Watcher& watcher);

  Speaker& speaker_;
  VoiceFeatures voice_;
  std::vector<std::string> pieces_;
  SpeakOptions options_;
  SoundSink sink_;
  SpeechContext context_;
  Prefix prefix_;
  Matrix modulation_;
  std::size_t pieces_done_ = 0;
  std::optional<Utterance> utterance_;
  Index text_tokens_ = 0;
  Index codes_made_ = 0;
};

}  // namespace gloam
