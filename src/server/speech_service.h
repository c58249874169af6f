// The endpoint that speaks.
#pragma once

#include "server/voice_service.h"
#include "tasks/speak/speaker.h"

namespace gloam::server {

class SpeechService {
 public:
  SpeechService(ServerState& server, TranscriptionService* recogniser, Watcher& watcher);

  HttpResponse speak(HttpRequest& http);

  const VoiceService& voices() const { return voices_; }
  Worker& worker() { return worker_; }

 private:
  class Speech;

  ServerState& server_;
  VoiceService voices_;
  OpenModel opened_;
  LoadedModel model_;
  Speaker speaker_;
  Worker worker_;
};

}  // namespace gloam::server
