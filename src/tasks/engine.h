// A model that is ready to run: its graphs compiled by a back end.
#pragma once

#include <memory>
#include <optional>

#include "audio/log_mel.h"
#include "generate/decoder.h"
#include "tasks/model_source.h"

namespace gloam {

struct EngineOptions {
  Precision precision = Precision::kInt8;
  int threads = 0;  // 0 for one for each core that the process may use.
  std::string device = "cpu";
};

// A model's files and what is known of them. Opening one reads no weights, so a task can check everything else first.
class OpenModel {
 public:
  explicit OpenModel(const fs::path& folder);

  const fs::path& folder() const { return checkpoint_.folder(); }
  const ModelFacts& facts() const { return model_.facts; }
  const Checkpoint& checkpoint() const { return checkpoint_; }
  const Model& model() const { return model_; }

  // The bytes needed to run `sequences` at once, each with a prompt of ordinary length.
  Index memory_needed(Precision precision, Index sequences) const;

 private:
  Checkpoint checkpoint_;
  Model model_;
};

class Engine {
 public:
  // The model must outlive the engine.
  Engine(const OpenModel& model, const EngineOptions& options, Watcher& watcher);

  int threads() const { return pool_.size(); }
  Decoder& decoder() { return *decoder_; }

  // Up to 30 s of samples -> the rows that the decoder is given for them.
  Matrix hear(std::span<const float> samples, Watcher& watcher, const Tracer& tracer = {});

 private:
  ModelFacts facts_;
  ThreadPool pool_;
  LogMel log_mel_;
  std::unique_ptr<Program> encoder_;
  std::unique_ptr<Program> embedding_;
  std::unique_ptr<Program> decoder_program_;
  std::unique_ptr<Decoder> decoder_;
};

}  // namespace gloam
