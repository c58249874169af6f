#include "runtime/package/package_files.h"

#include "base/error.h"

namespace gloam {

fs::path PackageFiles::resolve(const fs::path& name) const {
  if (name.is_absolute() || !stays_inside(fs::weakly_canonical(real_folder_ / name).lexically_relative(real_folder_))) {
    fail("{} names {}, which lies outside the package{}", folder_.string(), name.string(),
         fs::is_symlink(folder_ / name) ? "; `cp -rL` makes a copy without links" : "");
  }
  if (!fs::is_regular_file(folder_ / name))
    fail("{} is missing; export or download the package again", (folder_ / name).string());
  return folder_ / name;
}

const onnx::Interface& PackageFiles::graph(const fs::path& name) {
  if (graphs_.contains(name)) return graphs_.at(name);
  onnx::Interface interface = onnx::read_interface(resolve(name));
  for (const auto& [file, least_bytes] : interface.data_files) {
    const fs::path path = resolve(name.parent_path() / file);
    if (std::cmp_less(fs::file_size(path), least_bytes))
      fail("{} is truncated; export or download the package again", path.string());
  }
  return graphs_[name] = std::move(interface);
}

}  // namespace gloam
