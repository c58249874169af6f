// GLM-TTS, ready to run.
#pragma once

#include "generate/scheduler.h"
#include "tasks/speak/flow_solver.h"
#include "tasks/speak/vocoder.h"

namespace gloam {

// Any number of narrations may share one, on one thread. Their codes are then generated in one batch.
struct Speaker {
  // The loader must outlive it.
  Speaker(StageLoader& loader, Watcher& watcher)
      : model(loader.model()),
        llama(loader.load(Stage::kLlama, watcher)),
        decoder(nullptr, *llama, model.tokens().facts(), model.context()),
        scheduler(decoder, {.sequences = std::numeric_limits<Index>::max()}),
        flow(loader, watcher),
        vocoder(loader, watcher) {}

  const SpeechModel& model;
  std::unique_ptr<Program> llama;
  Decoder decoder;
  Scheduler scheduler;
  FlowSolver flow;
  Vocoder vocoder;
};

}  // namespace gloam
