// The recogniser's route.
#pragma once

#include "server/order.h"
#include "server/settings.h"
#include "tasks/transcribe/transcriber.h"

namespace gloam::server {

class TranscriptionService {
 public:
  TranscriptionService(Shared& shared, Watcher& watcher);

  Reply transcribe(Call& call);

  // For another route's request: the words in some samples.
  std::string words_in(std::span<const float> samples, const Call& call);

  Worker& worker() { return worker_; }

 private:
  struct Job;

  void submit(const Order& order, std::shared_ptr<Job> job);

  Shared& shared_;
  OpenModel opened_;
  Transcriber transcriber_;
  Worker worker_;
};

}  // namespace gloam::server
