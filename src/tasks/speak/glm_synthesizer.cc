#include "audio/voice_spectra.h"
#include "tasks/speak/glm_narration.h"
#include "text/spoken/pieces.h"

namespace gloam {
namespace {

class GlmSynthesizer : public Synthesizer {
 public:
  GlmSynthesizer(const OpenModel& model, const LoadOptions& load, Watcher& watcher)
      : model_(model, load.runtime, watcher), offline_(load.source.offline) {}

  const SpeakerFacts& facts() const override { return facts_; }

  void warm_up(const Voice* voice, Watcher& watcher) override {
    if (voice != nullptr) voice_features(*voice, model_, offline_, watcher);
    speaker(watcher);
  }

  std::vector<std::string> pieces_of(std::string_view text, Watcher& watcher) const override {
    std::vector<std::string> pieces = spoken_pieces(text, watcher);
    for (const std::string& piece : pieces) {
      if (speaker_) speaker_->encode(piece);  // Its pinyin may lack a token.
    }
    return pieces;
  }

  std::unique_ptr<Narration> narrate(std::vector<std::string> pieces, const Voice& voice, const SpeakOptions& options,
                                     Index /*rate*/, SoundSink sink, Watcher& watcher) override {
    // First, so that the networks which hear a voice are gone before the others are loaded.
    VoiceFeatures features = voice_features(voice, model_, offline_, watcher);
    return std::make_unique<GlmNarration>(speaker(watcher), std::move(features), voice.transcript, std::move(pieces),
                                          options, std::move(sink));
  }

 private:
  Speaker& speaker(Watcher& watcher) { return speaker_ ? *speaker_ : speaker_.emplace(model_, watcher); }

  SpeakerFacts facts_{.rate = kSpeechRate, .clones = true, .languages = {"en", "zh"}};
  LoadedModel model_;
  bool offline_;
  std::optional<Speaker> speaker_;
};

}  // namespace

std::unique_ptr<Synthesizer> glm_synthesizer(const OpenModel& model, const LoadOptions& load, Watcher& watcher) {
  return std::make_unique<GlmSynthesizer>(model, load, watcher);
}

}  // namespace gloam
