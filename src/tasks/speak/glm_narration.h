// One text on its way through GLM-TTS.
#pragma once

#include "tasks/speak/speaker.h"
#include "tasks/speak/speech_context.h"
#include "tasks/speak/synthesizer.h"

namespace gloam {

class GlmNarration : public Narration {
 public:
  // `pieces` are spoken_pieces()'. The speaker must outlive the narration.
  GlmNarration(Speaker& speaker, VoiceFeatures voice, const std::string& transcript, std::vector<std::string> pieces,
               const SpeakOptions& options, SoundSink sink);
  GlmNarration(const GlmNarration&) = delete;
  GlmNarration& operator=(const GlmNarration&) = delete;
  ~GlmNarration() override;

  bool advance(Watcher& watcher) override;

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

  // Does whatever does not wait for the speaker's scheduler. False at the end.
  bool use_codes(Watcher& watcher);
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
};

}  // namespace gloam
