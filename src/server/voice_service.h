// The endpoints of saved voices, and the voice that a request for speech names or brings.
#pragma once

#include "server/parameters.h"
#include "server/transcription_service.h"
#include "tasks/speak/voice_store.h"

namespace gloam::server {

class VoiceService {
 public:
  // Without a recogniser, each recording must come with its transcript.
  explicit VoiceService(TranscriptionService* recogniser) : recogniser_(recogniser) {}

  HttpResponse list() const;
  HttpResponse add(HttpRequest& http) const;
  HttpResponse remove(const std::string& name) const;

  // By `voice`, or by `ref_audio` and `ref_text`.
  Voice chosen_by(const Json& voice, const Json& recording, const Json& transcript, const HttpRequest& http,
                  Watcher& watcher) const;

 private:
  Hearing hearing(const HttpRequest& http, bool checks) const;

  TranscriptionService* recogniser_;
  VoiceStore store_;
};

}  // namespace gloam::server
