// The recogniser's routes.
#pragma once

#include "server/job_handle.h"
#include "server/settings.h"
#include "tasks/transcribe/transcriber.h"

namespace gloam::server {

class TranscriptionService {
 public:
  TranscriptionService(ServerState& server, Watcher& watcher);

  HttpResponse transcribe(HttpRequest& http, bool translates = false);

  // For another route's request: the words in some samples.
  std::string words_in(std::span<const float> samples, const HttpRequest& http);

  // The same without waiting. The job sends the text.
  JobHandle begin(std::vector<float> samples, const TranscribeOptions& options);

  // For sound that is still arriving: the probability of speech in each of its next steps.
  std::vector<float> detect_speech(std::span<const float> samples, SpeechDetector::Memory& memory);

  // Whether it is told its language and task, and takes a prompt, as Whisper does.
  bool is_prompted() const { return opened_.facts().audio && opened_.facts().audio->writes_timestamps; }
  // The codes of those that it is made for.
  std::vector<std::string_view> languages() const;

  Worker& worker() { return worker_; }

 private:
  struct Job;

  void submit(const JobHandle& handle, std::shared_ptr<Job> job);

  ServerState& server_;
  OpenModel opened_;
  Transcriber transcriber_;
  std::optional<SpeechDetector> detector_;
  Worker worker_;
};

}  // namespace gloam::server
