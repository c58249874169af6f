// The route that speaks.
#pragma once

#include "server/voice_service.h"
#include "tasks/speak/speaker.h"

namespace gloam::server {

class SpeechService {
 public:
  SpeechService(Shared& shared, TranscriptionService* recogniser, Watcher& watcher);

  Reply speak(Call& call);

  const VoiceService& voices() const { return voices_; }
  Worker& worker() { return worker_; }

 private:
  class Speech;

  Shared& shared_;
  VoiceService voices_;
  SpeechModel model_;
  StageLoader loader_;
  Speaker speaker_;
  Worker worker_;
};

}  // namespace gloam::server
