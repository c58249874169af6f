// The models that are served. Routes, sockets and `gloam talk` all reach them here.
#pragma once

#include "server/chat/chat_service.h"
#include "server/speech_service.h"

namespace gloam::server {

class Services {
 public:
  // Loads the models.
  Services(ServerState& state, Watcher& watcher);

  // Each throws 404 if the server has no such model.
  TranscriptionService& asr() const;
  SpeechService& tts() const;
  ChatService& chat() const;

  ServerState& state;

 private:
  std::unique_ptr<TranscriptionService> asr_;
  std::unique_ptr<SpeechService> tts_;
  std::unique_ptr<ChatService> chat_;  // Last, since its experts take what memory is left.
};

}  // namespace gloam::server
