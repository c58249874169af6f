// A model that generates tokens, ready to run: its decoder, with any encoder, embedding and draft layer.
#pragma once

#include <memory>
#include <optional>

#include "audio/log_mel.h"
#include "generate/decoder.h"
#include "tasks/draft_model.h"

namespace gloam {

class Engine {
 public:
  // The model must outlive the engine.
  Engine(const OpenModel& model, const RuntimeOptions& options, Watcher& watcher,
         std::unique_ptr<DraftModel> draft_model = nullptr);

  const LoadedModel& model() const { return model_; }
  Decoder& decoder() { return decoder_; }
  ExpertTraffic traffic() const { return model_.device().backend().traffic(); }

  // Up to 30 s of samples -> the rows that the decoder is given for them.
  Tensor hear(std::span<const float> samples, Watcher& watcher, const Tracer& tracer = {});

 private:
  // Null if the model has no such graph.
  std::unique_ptr<Program> compile(std::string_view graph, Watcher& watcher, const Program* lender = nullptr);

  std::unique_ptr<Drafter> make_drafter() const;
  std::optional<double> lookup_chance() const;

  std::unique_ptr<DraftModel> draft_model_;
  LoadedModel model_;
  std::optional<LogMel> log_mel_;
  std::unique_ptr<Program> encoder_program_;
  std::unique_ptr<Program> embedding_program_;
  std::unique_ptr<Program> decoder_program_;
  std::unique_ptr<Program> draft_program_;
  std::unique_ptr<Drafter> drafter_;
  Decoder decoder_;
};

}  // namespace gloam
