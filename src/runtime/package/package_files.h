// The files of a package, none of which may lie outside it.
#pragma once

#include <map>

#include "onnx/ports.h"

namespace gloam {

inline constexpr const char* kMetadataFile = "inference_metadata.yaml";
inline constexpr const char* kGenaiConfigFile = "genai_config.json";
// gloam's record of where a package came from, and of the files that it wrote.
inline constexpr const char* kRecordFile = "gloam_package.json";

class PackageFiles {
 public:
  explicit PackageFiles(const fs::path& folder) : folder_(folder), real_folder_(fs::canonical(folder)) {}

  const fs::path& folder() const { return folder_; }

  // Throws unless `name` is a file inside the package, once ".." and links are resolved.
  fs::path resolve(const fs::path& name) const;

  // The same goes for the graph's weights.
  const onnx::Interface& graph(const fs::path& name);

 private:
  fs::path folder_;
  fs::path real_folder_;
  std::map<fs::path, onnx::Interface> graphs_;
};

}  // namespace gloam
