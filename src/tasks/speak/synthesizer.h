// Text to speech, with whichever model.
#pragma once

#include "runtime/open_model.h"
#include "tasks/load_options.h"
#include "tasks/speak/options.h"
#include "tasks/speak/voice.h"

namespace gloam {

using SoundSink = std::function<void(std::span<const float> samples)>;

// One text on its way to sound. Any number may share a synthesizer, on one thread.
class Narration {
 public:
  virtual ~Narration() = default;

  // Does a bounded part of the work. False at the end.
  virtual bool advance(Watcher& watcher) = 0;
  void run(Watcher& watcher) {
    while (advance(watcher)) continue;
  }

  // So far: tokens or phonemes of text, and codes or frames of sound.
  Index units_read = 0;
  Index units_made = 0;
};

struct SpeakerFacts {
  Index rate = 0;                  // Of its samples, before any resampling.
  bool clones = false;             // It speaks in the voice of any recording. If not, only a voice's name counts.
  std::vector<std::string> names;  // Of the voices that it has in itself, if it has more than one.
  std::vector<std::string> languages;
};

class Synthesizer {
 public:
  virtual ~Synthesizer() = default;

  virtual const SpeakerFacts& facts() const = 0;

  // Loads now what a first narration would. With a voice, that too is prepared.
  virtual void warm_up(const Voice* voice, Watcher& watcher) = 0;

  // What it speaks one at a time. Throws if there is nothing to say. Any thread may call it after warm_up().
  virtual std::vector<std::string> pieces_of(std::string_view text, Watcher& watcher) const = 0;

  // The sink gets sound at `rate`, which is 24 kHz or the model's own. The synthesizer must outlive the narration.
  virtual std::unique_ptr<Narration> narrate(std::vector<std::string> pieces, const Voice& voice,
                                             const SpeakOptions& options, Index rate, SoundSink sink,
                                             Watcher& watcher) = 0;
};

// It reads no weights yet. The model must outlive it.
std::unique_ptr<Synthesizer> open_synthesizer(const OpenModel& model, const LoadOptions& load, Watcher& watcher);

// The pieces that a model would speak, without fetching it.
std::vector<std::string> pieces_for(const ModelSource& model, std::string_view text, Watcher& watcher);

// The two that open_synthesizer() chooses between.
std::unique_ptr<Synthesizer> glm_synthesizer(const OpenModel& model, const LoadOptions& load, Watcher& watcher);
std::unique_ptr<Synthesizer> piper_synthesizer(const OpenModel& model, const LoadOptions& load);

}  // namespace gloam
