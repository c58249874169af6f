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

  cpu::ExpertTraffic traffic() const { return programs_.experts ? programs_.experts->traffic() : cpu::ExpertTraffic(); }

  // How many rows of a prompt this long to run at once. A block reads each expert once, so it is as large as half of
  // the spare memory allows. Throws if the prompt cannot fit.
  Index prompt_rows(Index length) const;

  // Up to 30 s of samples -> the rows that the decoder is given for them.
  Matrix hear(std::span<const float> samples, Watcher& watcher, const Tracer& tracer = {});

 private:
  const OpenModel& model_;
  const ModelFacts& facts_;
  Precision precision_;
  Index budget_;
  ThreadPool pool_;
  LogMel log_mel_;
  Programs programs_;
  std::unique_ptr<Drafter> drafter_;
  Decoder decoder_;
};

}  // namespace gloam
