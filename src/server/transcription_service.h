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

  Worker& worker() { return worker_; }

 private:
  struct Job;

  void submit(const JobHandle& handle, std::shared_ptr<Job> job);

  ServerState& server_;
  OpenModel opened_;
  Transcriber transcriber_;
  Worker worker_;
};

}  // namespace gloam::server
