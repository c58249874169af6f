#include "backends/packed_file.h"

#include <fcntl.h>

#include <optional>

#include "base/checksum.h"
#include "base/error.h"
#include "base/system.h"

namespace gloam {
namespace {

constexpr Index kWriteChunkBytes = Index{32} << 20;

// The packed bytes, and then a trailer of text that says exactly what they are.
struct PackedFile {
  fs::path path;
  Index bytes;
  std::string trailer;

  std::optional<Pages> map(ThreadPool& pool, Watcher& watcher) const try {
    const File file(path, O_RDONLY);
    std::string found(trailer.size(), '\0');
    file.read_at(bytes, found.data(), std::ssize(found));
    if (found != trailer) return std::nullopt;
    Pages view(file);
    if (!is_intact(path, pool, watcher, view)) return std::nullopt;
    return view;
  } catch (const Error&) {
    return std::nullopt;  // Absent, cut short or unreadable: all mean packing again.
  }

  void save(const Pages& packed, ThreadPool& pool, Watcher& watcher) const {
    // A cache must not be what fills the disk.
    if (const auto space = static_cast<Index>(fs::space(path.parent_path()).available); space < 2 * bytes)
      fail("{} has only {} free", path.parent_path().string(), format_bytes(space));
    AtomicFile file(path, path.string() + ".partial");
    for (Index offset = 0; offset < bytes; offset += kWriteChunkBytes) {
      watcher.poll();
      file.write(std::string_view(packed.data<char>(), bytes).substr(offset, kWriteChunkBytes));
    }
    file.write(trailer);
    forget_checksum(path);
    file.commit();
    record_checksum(path, pool, watcher);
  }
};

Pages pack(const Packing& packing) {
  Pages packed(packing.bytes);
  packing.pack(packed.data());
  return packed;
}

std::string prefix_for(const std::string& source_name) {
  return fmt::format("{:016x}-", std::hash<std::string>()(source_name));
}

}  // namespace

std::vector<fs::path> packed_files(const fs::path& cache_folder, const std::string& source_name) {
  std::vector<fs::path> files;
  std::error_code absent;
  for (const fs::path& file : fs::directory_iterator(cache_folder / "packed", absent)) {
    if (source_name.empty() || file.filename().string().starts_with(prefix_for(source_name))) files.push_back(file);
  }
  return files;
}

Pages load_packed(const WeightSource& source, const Packing& packing, ThreadPool& pool, Watcher& watcher) {
  if (source.cache_folder.empty()) return pack(packing);
  const fs::path folder = source.cache_folder / "packed";
  const PackedFile file{folder / (prefix_for(source.name) + packing.name + ".packed"), packing.bytes,
                        fmt::format("{}\n{}\n{}", source.name, source.stamp, packing.layout)};
  if (std::optional<Pages> mapped = file.map(pool, watcher)) return std::move(*mapped);

  const auto warn = [&](const Error& error) {
    watcher.warn(
        fmt::format("the next start will be as slow as this one: {}. GLOAM_CACHE moves that folder", error.what()));
  };
  std::optional<File> lock;
  try {
    make_folders(folder);
    lock.emplace(file.path.string() + ".lock", O_RDWR | O_CREAT).lock(watcher);
  } catch (const Error& error) {
    warn(error);
    return pack(packing);
  }
  // Whoever held the lock may have made it.
  if (std::optional<Pages> mapped = file.map(pool, watcher)) return std::move(*mapped);
  Pages packed = pack(packing);
  try {
    file.save(packed, pool, watcher);
  } catch (const Error& error) {
    warn(error);
  }
  return packed;
}

}  // namespace gloam
