// A GGUF model in transformers' terms, so that nothing above needs to know the format.
#pragma once

#include <map>

#include "weights/checkpoint.h"
#include "weights/gguf/gguf.h"

namespace gloam {

// A file's header, as a family reads it.
class GgufHeader {
 public:
  explicit GgufHeader(const Gguf& gguf) : gguf_(gguf), architecture_(gguf.settings["general.architecture"].string()) {}

  const std::string& architecture() const { return architecture_; }
  const Json& settings() const { return gguf_.settings; }

  // The setting whose key is the architecture's name, a dot, and this.
  Json operator[](std::string_view key) const;
  Index count_or_zero(std::string_view key) const;

  // Null if there is none.
  const StoredTensor* tensor(std::string_view name) const;

 private:
  const Gguf& gguf_;
  std::string architecture_;
};

// How one family of models is stored, beyond what all of them share.
struct GgufDialect {
  std::vector<std::string_view> architectures;
  // Adds the family's own keys of config.json, "architectures" among them.
  void (*add_config)(const GgufHeader& header, nlohmann::json& config) = nullptr;
  std::map<std::string_view, std::string_view> module_names;  // From GGUF's to transformers', within a layer.
};

// With transformers' config and names, and with stacked experts taken apart.
Checkpoint translate_gguf(const fs::path& path, const Gguf& gguf, const GgufDialect& dialect);

// What generation_config.json would hold of sampling.
Json gguf_generation_config(const Json& settings, const std::string& source);

}  // namespace gloam
