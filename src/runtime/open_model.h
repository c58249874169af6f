// A model's files and what is known of them, whatever its task and its container.
#pragma once

#include "runtime/stored_files.h"

namespace gloam {

// Opening one checks every file and tensor but reads no weights, so a task can check everything else first.
class OpenModel {
 public:
  // A checkpoint's folder, a GGUF file, or an ONNX package.
  explicit OpenModel(const fs::path& path);
  // From a config alone, to describe and not to run.
  explicit OpenModel(const Json& config);

  const fs::path& path() const { return files_.path(); }
  const ModelFiles& files() const { return files_; }
  const ModelFacts& facts() const { return model_.facts; }
  const std::vector<std::string>& warnings() const { return model_.warnings; }

  bool is_package() const { return model_.graphs.empty(); }
  // Null for a package, whose graphs are files.
  const Graph* graph(std::string_view name) const;

  // Null for a package, and for a model in parts.
  const Checkpoint* checkpoint() const { return files_.whole(); }
  // Absent unless it is a GGUF file.
  Json gguf_settings() const { return checkpoint() != nullptr ? checkpoint()->gguf_settings() : Json(); }
  // Those of a part have its folder's name in front.
  std::map<std::string, StoredTensor> tensors() const;
  // Changes whenever the weights may have.
  const std::string& stamp() const { return stamp_; }

  // Itself, if it is for that task. Otherwise it throws, naming the command that it is for.
  const OpenModel& for_task(Task task) const;

 private:
  StoredFiles files_;
  Model model_;
  std::string stamp_;
};

// From a folder's small files, or from a config alone. They throw for a model that gloam cannot run.
ModelFacts read_facts(const fs::path& folder);
ModelFacts read_facts(const Json& config);

// Throws unless the facts are of a model for that task. `name` is the model's.
void expect_task(const ModelFacts& facts, Task task, const std::string& name);

}  // namespace gloam
