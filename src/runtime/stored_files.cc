#include "runtime/stored_files.h"

#include "base/error.h"
#include "models/registry.h"
#include "runtime/package/yaml.h"
#include "weights/torch/torch_file.h"

namespace gloam {

bool is_network_file(const fs::path& path) { return path.extension() == ".onnx" && !fs::is_directory(path); }

StoredFiles::StoredFiles(fs::path path) : path_(std::move(path)) {
  if (fs::is_directory(path_)) return;
  if (is_network_file(path_)) {
    if (!fs::exists(path_.string() + ".json"))
      fail("{0} has no {0}.json beside it, as a Piper voice has. For an ONNX package, give its folder", path_.string());
    return;
  }
  const Gguf gguf = read_gguf(path_);
  checkpoints_.emplace("", translate_gguf(path_, gguf, dialect_of(gguf)));
}

StoredFiles::StoredFiles(const Json& config) { checkpoints_.emplace("", Checkpoint(config)); }

bool StoredFiles::has(const fs::path& name) const {
  if (is_network_file(path_)) return name == ".onnx.json";
  if (name == "config.json" && whole() != nullptr) return true;
  if (name == "generation_config.json" && whole() != nullptr && whole()->gguf_settings()) return true;
  return !path_.empty() && fs::exists(path_ / name);
}

Json StoredFiles::settings(const fs::path& name) const {
  if (is_network_file(path_)) return Json::read(path_.string() + ".json");
  if (name == "config.json" && whole() != nullptr) return whole()->config();
  if (name == "generation_config.json" && whole() != nullptr && whole()->gguf_settings())
    return gguf_generation_config(whole()->gguf_settings(), path_);
  return name.extension() == ".yaml" ? read_yaml(path_ / name) : Json::read(path_ / name);
}

const Checkpoint& StoredFiles::checkpoint(const fs::path& part) {
  if (const auto known = checkpoints_.find(part); known != checkpoints_.end()) return known->second;
  const fs::path path = part.empty() ? path_ : path_ / part;
  if (!fs::exists(path)) fail("{} is missing; download the whole model", path.string());
  return checkpoints_.emplace(part, part.extension() == ".pt" ? read_torch_file(path) : Checkpoint(path)).first->second;
}

const Checkpoint* StoredFiles::whole() const {
  const auto found = checkpoints_.find("");
  return found == checkpoints_.end() ? nullptr : &found->second;
}

}  // namespace gloam
