// A model is named graphs and facts. A family is all that gloam knows of how to make one from its files.
#pragma once

#include <map>

#include "graph/graph.h"
#include "models/facts.h"
#include "weights/gguf/translate.h"

namespace gloam {

// A model's files, whatever their formats.
class ModelFiles {
 public:
  virtual ~ModelFiles() = default;

  virtual const fs::path& path() const = 0;

  virtual bool has(const fs::path& name) const = 0;
  // A JSON or YAML file. A GGUF file has a config.json and a generation_config.json in this sense.
  virtual Json settings(const fs::path& name) const = 0;
  Json settings_if_present(const fs::path& name) const { return has(name) ? settings(name) : Json(); }
  Json config() const { return settings("config.json"); }

  // The tensors of the model, or of one of its parts.
  virtual const Checkpoint& checkpoint(const fs::path& part = {}) = 0;
};

struct Model {
  ModelFacts facts;
  std::map<std::string, Graph, std::less<>> graphs;
  std::vector<std::string> warnings;  // For whoever runs it.

  Graph& add_graph(const std::string& name) { return graphs.emplace(name, name).first->second; }
};

struct Architecture {
  std::string_view name;  // As config.json's "architectures" has it.
  std::string_view model_type;
};

struct Family {
  std::string_view name;
  std::vector<Architecture> architectures;

  // For a model that has no config.json: the files and folders that are downloaded; any that show a folder or a
  // package to be such a model; and the small files that a package keeps.
  std::vector<std::string> parts;
  std::vector<std::string> landmarks;
  std::vector<std::string> packaged_files;

  // What holds for all its models. A package has no config, so whatever it does not state comes from here.
  ModelFacts facts;
  // Completes the facts from the small files alone, and throws for any setting that `record` would not honour.
  void (*read_facts)(const ModelFiles& files, ModelFacts& facts) = nullptr;
  // Adds the graphs, which asks for every tensor by name and shape. It may leave out a graph that the facts list.
  void (*record)(ModelFiles& files, Model& model) = nullptr;

  GgufDialect gguf;
};

}  // namespace gloam
