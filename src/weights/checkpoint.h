// A model's config and tensors: a folder as Hugging Face publishes it, a Colibri container, or a GGUF file.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/json.h"
#include "weights/stored_matrix.h"

namespace gloam {

// A folder holds this file while it is being converted into.
inline constexpr const char* kUnfinishedMark = ".converting";

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";

// A Colibri container has no index: its files are known by their names.
bool is_container_file(std::string_view name);

// The names of the files in `folder` that hold, or should hold, its tensors.
std::set<std::string> weight_files(const fs::path& folder);
bool has_all_weight_files(const fs::path& folder);

class Checkpoint {
 public:
  explicit Checkpoint(fs::path folder);
  // A file that has been read already. A PyTorch file has no config, and only a GGUF file has settings.
  Checkpoint(fs::path path, const std::vector<StoredTensor>& tensors, std::string stamp, Json config = {},
             Json gguf_settings = {});
  // A config without weights, for planning. It claims to have every tensor, and lists those that it is asked for.
  explicit Checkpoint(Json config) : config_(std::move(config)), imagined_(true) {}

  const fs::path& path() const { return path_; }
  const Json& config() const { return config_; }
  // Absent for a folder.
  const Json& gguf_settings() const { return gguf_settings_; }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }
  // Changes whenever the weights or the config may have.
  const std::string& stamp() const { return stamp_; }

  bool has(const std::string& name) const;

  // One extent of a tensor, for a model whose config does not state it.
  Index extent(const std::string& name, Index axis) const;

  // The tensor must exist, with the shape that the config implies.
  Weight weight(const std::string& name, const Shape& shape) const;
  // The same, for a matrix that is to stay in its file.
  StoredMatrix matrix(const std::string& name, Index rows, Index columns) const;

 private:
  void add(const StoredTensor& tensor);
  const StoredTensor& require(const std::string& name, const Shape& shape) const;
  void expect_shape(const StoredTensor& tensor, const Shape& shape) const;

  fs::path path_;
  Json config_;
  Json gguf_settings_;
  bool imagined_ = false;
  mutable std::map<std::string, StoredTensor> tensors_;  // It grows only while imagined.
  std::string stamp_;
};

// The tensors under one prefix, as a module sees them.
class Scope {
 public:
  Scope(const Checkpoint& checkpoint, std::string prefix) : checkpoint_(&checkpoint), prefix_(std::move(prefix)) {}

  Scope operator/(std::string_view child) const { return {*checkpoint_, name_of(child)}; }
  Scope operator/(Index child) const { return *this / std::to_string(child); }

  const Checkpoint& checkpoint() const { return *checkpoint_; }
  const std::string& prefix() const { return prefix_; }
  bool has(std::string_view name) const { return checkpoint_->has(name_of(name)); }
  Index extent(std::string_view name, Index axis) const { return checkpoint_->extent(name_of(name), axis); }
  // How many numbered children have the tensor `landmark`. It is at least one, so that a missing one is reported.
  Index count_children(std::string_view landmark) const {
    Index count = 1;
    while ((*this / count).has(landmark)) ++count;
    return count;
  }
  Weight parameter(std::string_view name, const Shape& shape) const {
    return checkpoint_->weight(name_of(name), shape);
  }
  Weight weight(const Shape& shape) const { return parameter("weight", shape); }
  Weight bias(Index size) const { return parameter("bias", {size}); }
  StoredMatrix matrix(Index rows, Index columns) const { return checkpoint_->matrix(name_of("weight"), rows, columns); }

 private:
  std::string name_of(std::string_view child) const { return prefix_ + "." + std::string(child); }

  const Checkpoint* checkpoint_;
  std::string prefix_;
};

// The first of `prefixes` under which the tensor `landmark` exists. If none does, the first, so that the error for
// the missing tensor gives its published name.
Scope find_scope(const Checkpoint& checkpoint, std::initializer_list<const char*> prefixes, std::string_view landmark);

}  // namespace gloam
