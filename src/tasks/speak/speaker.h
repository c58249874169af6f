// GLM-TTS, ready to run.
#pragma once

#include "generate/scheduler.h"
#include "tasks/speak/flow_solver.h"
#include "tasks/speak/vocoder.h"
#include "text/tokenizer.h"

namespace gloam {

// Any number of narrations may share one, on one thread. Their codes are then generated in one batch.
struct Speaker {
  // The model must outlive it.
  Speaker(LoadedModel& model, Watcher& watcher);

  // Text that has been spelled out, with any pinyin -> the Llama's tokens.
  Tokens encode(std::string_view spoken) const;

  const SpeechFacts& facts;
  Tokenizer tokenizer;
  std::unique_ptr<Program> llama;
  Decoder decoder;
  Scheduler scheduler;
  FlowSolver flow;
  Vocoder vocoder;
};

}  // namespace gloam
