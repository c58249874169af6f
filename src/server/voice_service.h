// The endpoints of saved voices, and the voice that a request for speech names or brings.
#pragma once

#include "server/parameters.h"
#include "server/transcription_service.h"
#include "tasks/speak/synthesizer.h"
#include "tasks/speak/voice_store.h"

namespace gloam::server {

class VoiceService {
 public:
  // Without a recogniser, each recording must come with its transcript.
  VoiceService(TranscriptionService* recogniser, const SpeakerFacts& speaker)
      : recogniser_(recogniser), speaker_(speaker) {}

  HttpResponse list() const;
  HttpResponse add(HttpRequest& http) const;
  HttpResponse remove(const std::string& name) const;

  // By `voice`, or by `ref_audio` and `ref_text`.
  Voice chosen_by(const Json& voice, const Json& recording, const Json& transcript, const HttpRequest& http,
                  Watcher& watcher) const;

  std::vector<std::string> names() const;
  // A name, or an object with it as its id. OpenAI's own names mean the default.
  Voice named_by(const Json& voice) const;

 private:
  void expect_cloning(const char* parameter) const;
  Hearing hearing(const HttpRequest& http, bool checks) const;

  TranscriptionService* recogniser_;
  const SpeakerFacts& speaker_;
  VoiceStore store_;
};

}  // namespace gloam::server
