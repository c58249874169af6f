// A model that is ready to run.
#pragma once

#include <memory>

#include "audio/log_mel.h"
#include "generate/decoder.h"
#include "tasks/devices.h"

namespace gloam {

class Engine {
 public:
  // The model must outlive the engine.
  Engine(const OpenModel& model, const EngineOptions& options, Watcher& watcher);

  int threads() const { return pool_.size(); }
  Decoder& decoder() { return decoder_; }

  // Up to 30 s of samples -> the rows that the decoder is given for them.
  Matrix hear(std::span<const float> samples, Watcher& watcher, const Tracer& tracer = {});

 private:
  ModelFacts facts_;
  ThreadPool pool_;
  LogMel log_mel_;
  Programs programs_;
  Decoder decoder_;
};

}  // namespace gloam
