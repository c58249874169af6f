// A model's files and what is known of them.
#pragma once

#include <optional>

#include "backends/cpu/memory_need.h"
#include "models/model.h"
#include "text/chat_format.h"

namespace gloam {

// With streamed experts, a prompt is run in blocks of at least this many rows.
inline constexpr Index kFewestPromptRows = 16;

// Opening one reads no weights, so a task can check everything else first.
class OpenModel {
 public:
  // A checkpoint's folder, a GGUF file, or an ONNX package.
  explicit OpenModel(const fs::path& path);
  // From a config alone, to describe and not to run.
  explicit OpenModel(const Json& config);

  const fs::path& path() const { return path_; }
  const ModelFacts& facts() const { return model_.facts; }
  // Null for a package, whose graphs are files.
  const Checkpoint* checkpoint() const { return checkpoint_ ? &*checkpoint_ : nullptr; }
  const Model& model() const { return model_; }
  bool streams_experts() const { return facts().family == Family::kGlm5; }

  Tokenizer tokenizer() const;
  // Throws if its template is none that gloam knows.
  const ChatFormat& chat_format(Watcher& watcher) const;
  Json generation_config() const;

  // For the cpu back end, when the decoder runs this many rows at once.
  cpu::MemoryNeed memory_need(Precision precision, Index rows) const;
  // The least that it takes to run `sequences` at once, each with a prompt of ordinary length.
  Index memory_needed(Precision precision, Index sequences) const;

 private:
  Json gguf_settings() const { return checkpoint_ ? checkpoint_->gguf_settings() : Json(); }
  std::string chat_template() const;

  fs::path path_;
  std::optional<Checkpoint> checkpoint_;
  Model model_;
};

}  // namespace gloam
