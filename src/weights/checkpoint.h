// A model folder as Hugging Face publishes it: config.json, and one safetensors file or an index of shards.
#pragma once

#include <map>
#include <set>
#include <string>

#include "base/json.h"
#include "weights/weight.h"

namespace gloam {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kWeightsIndexFile = "model.safetensors.index.json";

// The names of the files in `folder` that hold, or should hold, its tensors.
std::set<std::string> weight_files(const fs::path& folder);

class Checkpoint {
 public:
  explicit Checkpoint(fs::path folder);

  const fs::path& folder() const { return folder_; }
  const Json& config() const { return config_; }
  const std::map<std::string, StoredTensor>& tensors() const { return tensors_; }

  // Changes whenever the weights or the config may have.
  const std::string& stamp() const { return stamp_; }

  bool has(const std::string& name) const;

  // The tensor must exist, with the shape that the config implies.
  Weight weight(const std::string& name, const Shape& shape) const;

 private:
  fs::path folder_;
  Json config_;
  std::map<std::string, StoredTensor> tensors_;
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
  Weight weight(const Shape& shape) const { return checkpoint_->weight(name_of("weight"), shape); }
  Weight bias(Index size) const { return checkpoint_->weight(name_of("bias"), {size}); }

 private:
  std::string name_of(std::string_view child) const { return prefix_ + "." + std::string(child); }

  const Checkpoint* checkpoint_;
  std::string prefix_;
};

// The first of `prefixes` under which the tensor `landmark` exists. If none does, the first, so that the error for
// the missing tensor gives its published name.
Scope find_scope(const Checkpoint& checkpoint, std::initializer_list<const char*> prefixes, std::string_view landmark);

}  // namespace gloam
