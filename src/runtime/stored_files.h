// A model's files on disk: a folder as it is published, or a GGUF file. Or else only a config, for planning.
#pragma once

#include "models/model.h"

namespace gloam {

// A model that is one ONNX file. Its settings lie beside it, and are asked for as ".onnx.json".
bool is_network_file(const fs::path& path);

class StoredFiles : public ModelFiles {
 public:
  explicit StoredFiles(fs::path path);
  // It claims to have every tensor.
  explicit StoredFiles(const Json& config);

  const fs::path& path() const override { return path_; }
  bool has(const fs::path& name) const override;
  Json settings(const fs::path& name) const override;
  const Checkpoint& checkpoint(const fs::path& part = {}) override;

  // Those that have been asked for, by their part. The whole model's part is empty.
  const std::map<fs::path, Checkpoint>& checkpoints() const { return checkpoints_; }
  // Null until it has been asked for, and for a model in parts.
  const Checkpoint* whole() const;

 private:
  fs::path path_;
  std::map<fs::path, Checkpoint> checkpoints_;
};

}  // namespace gloam
