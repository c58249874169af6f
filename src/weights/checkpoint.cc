#include "weights/checkpoint.h"

#include <fcntl.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "weights/olive.h"

namespace gloam {

std::set<std::string> weight_files(const fs::path& folder) {
  if (fs::exists(folder / kWeightsFile) || !fs::exists(folder / kWeightsIndexFile)) return {kWeightsFile};
  std::set<std::string> names;
  Json::read(folder / kWeightsIndexFile)["weight_map"].for_each_member([&](const std::string&, const Json& shard) {
    if (!stays_inside(shard.string())) shard.reject("names a file outside the model's folder");
    names.insert(shard.string());
  });
  return names;
}

Checkpoint::Checkpoint(fs::path folder) : folder_(std::move(folder)) {
  if (!fs::exists(folder_ / "config.json")) {
    fail("{} has no config.json; give the folder that holds the model's config and weights", folder_.string());
  }
  config_ = Json::read(folder_ / "config.json");
  stamp_ = File(folder_ / "config.json", O_RDONLY).stamp();
  for (const std::string& name : weight_files(folder_)) {
    const fs::path path = folder_ / name;
    if (!fs::exists(path)) {
      fail("{} is missing. gloam reads weights in the safetensors format; download that file", path.string());
    }
    for (const StoredTensor& tensor : read_safetensors(path)) {
      const auto [place, added] = tensors_.emplace(tensor.name, tensor);
      if (!added) {
        fail("{} and {} both hold the tensor {}; download the shards of one revision again",
             place->second.file->path().string(), path.string(), tensor.name);
      }
    }
    stamp_ += " " + File(path, O_RDONLY).stamp();
  }
}

bool Checkpoint::has(const std::string& name) const {
  return tensors_.contains(name) || find_olive_codes(tensors_, name) != nullptr;
}

Weight Checkpoint::weight(const std::string& name, const Shape& shape) const {
  constexpr std::string_view kRemedy = "Use the config and the weights of one and the same model";
  if (shape.size() == 2 && find_olive_codes(tensors_, name) != nullptr)
    return olive_weight(tensors_, name, shape[0], shape[1]);
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    fail("{}: config.json calls for the tensor {}, which the weights lack. {}", folder_.string(), name, kRemedy);
  }
  const StoredTensor& tensor = found->second;
  if (tensor.shape != shape) {
    fail("{}: the tensor {} has shape {}, but config.json implies {}. {}", tensor.file->path().string(), name,
         tensor.shape, shape, kRemedy);
  }
  if (!tensor.is_float()) {
    fail("{}: the tensor {} has type {}. Use a checkpoint in F32, F16 or BF16", tensor.file->path().string(), name,
         tensor.type_name);
  }
  return weight_from(tensor);
}

Scope find_scope(const Checkpoint& checkpoint, std::initializer_list<const char*> prefixes, std::string_view landmark) {
  for (const char* prefix : prefixes) {
    if (Scope scope(checkpoint, prefix); scope.has(landmark)) return scope;
  }
  return {checkpoint, *prefixes.begin()};
}

}  // namespace gloam
