// The endpoint that speaks.
#pragma once

#include "server/parameters.h"
#include "server/voice_service.h"
#include "tasks/speak/synthesizer.h"

namespace gloam::server {

class SpeechService {
 public:
  SpeechService(ServerState& server, TranscriptionService* recogniser, Watcher& watcher);

  HttpResponse speak(HttpRequest& http);

  // For another protocol. The job sends 16-bit samples at 24 kHz.
  JobHandle begin(std::string_view text, Voice voice, const SpeakOptions& options);

  const SpeakerFacts& facts() const { return synthesizer_->facts(); }
  const VoiceService& voices() const { return voices_; }
  Worker& worker() { return worker_; }

 private:
  struct Request;
  class Speech;

  // All but the voice.
  Request read_request(Parameters& given, Watcher& watcher) const;
  void submit(const JobHandle& handle, Request request);

  ServerState& server_;
  OpenModel opened_;
  std::unique_ptr<Synthesizer> synthesizer_;
  VoiceService voices_;
  Worker worker_;
};

}  // namespace gloam::server
