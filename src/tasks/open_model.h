// A model's files and what is known of them.
#pragma once

#include <optional>

#include "models/model.h"

namespace gloam {

// Opening one reads no weights, so a task can check everything else first.
class OpenModel {
 public:
  // The folder holds a checkpoint, or an ONNX package.
  explicit OpenModel(const fs::path& folder);

  const fs::path& folder() const { return folder_; }
  const ModelFacts& facts() const { return model_.facts; }
  // Null for a package, whose graphs are files.
  const Checkpoint* checkpoint() const { return checkpoint_ ? &*checkpoint_ : nullptr; }
  const Model& model() const { return model_; }

  // The bytes that the cpu back end needs to run `sequences` at once, each with a prompt of ordinary length.
  Index memory_needed(Precision precision, Index sequences) const;

 private:
  fs::path folder_;
  std::optional<Checkpoint> checkpoint_;
  Model model_;
};

}  // namespace gloam
