#include "backends/onnx/backend.h"

#include <algorithm>

#include "backends/onnx/program.h"
#include "base/atomic_folder.h"
#include "base/checksum.h"
#include "base/error.h"
#include "base/system.h"
#include "onnx/lowering.h"

namespace gloam::ort {
namespace {

constexpr const char* kCachedGraph = "model.onnx";
constexpr Index kMaxStampBytes = 1 << 20;

// A graph, and the files of its weights.
std::vector<fs::path> files_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (path.extension() == ".onnx" || path.extension() == ".data") files.push_back(path);
  }
  return files;
}

class OnnxBackend : public Backend {
 public:
  OnnxBackend(std::string_view provider, bool one_stage_at_a_time, ThreadPool& pool)
      : name_(provider),
        one_stage_at_a_time_(one_stage_at_a_time),
        pool_(pool),
        provider_(std::make_shared<Provider>(provider, pool.size(), one_stage_at_a_time)) {}

  bool supports(const Operation& operation) const override { return onnx::can_lower(operation); }
  Precision narrow_floats() const override { return Precision::kF32; }  // ONNX Runtime has no bf16 on a CPU.
  bool runs_batches() const override { return false; }
  bool rewinds_caches() const override { return false; }
  bool traces_values() const override { return false; }
  std::optional<MemoryNeed> memory_need(std::span<const GraphRun> /*runs*/) const override { return std::nullopt; }

  std::unique_ptr<Program> compile(const Compilation& compilation, Watcher& watcher) override {
    const GraphFacts& facts = compilation.facts;
    const fs::path file = compilation.graph != nullptr ? cached_folder(compilation, watcher) / kCachedGraph
                                                       : compilation.package / facts.file;
    // With a provider of its own, a graph is released when its program is.
    if (facts.runs_once) return load_program(std::make_shared<Provider>(name_, pool_.size(), false), file, facts.stage);
    if (provider_->is_cpu() && !one_stage_at_a_time_) expect_room_for(file, compilation.source.name);
    return load_program(provider_, file, facts.stage);
  }

 private:
  // Writes the graph there, unless it is there already.
  fs::path cached_folder(const Compilation& compilation, Watcher& watcher) {
    const WeightSource& source = compilation.source;
    fs::path folder = source.cache_folder / "onnx" /
                      fmt::format("{:016x}-{}-{}", std::hash<std::string>()(source.name), compilation.facts.name,
                                  name_of(compilation.precision));
    const std::string stamp = fmt::format("{}\n{}\n{}\n", GLOAM_VERSION, source.name, source.stamp);
    const auto is_current = [&] {
      return fs::exists(folder / "stamp") && read_file(folder / "stamp", kMaxStampBytes) == stamp &&
             std::ranges::all_of(files_in(folder),
                                 [&](const fs::path& file) { return is_intact(file, pool_, watcher); });
    };
    if (is_current()) return folder;
    AtomicFolder output(folder, watcher);
    if (is_current()) return folder;  // Whoever held the lock has made it.
    fs::remove_all(folder);
    onnx::lower(*compilation.graph,
                onnx::adapted_to(compilation.facts, {{compilation.precision}, onnx::CrossKeys::kCached}),
                output.draft() / kCachedGraph, pool_, watcher);
    for (const fs::path& file : files_in(output.draft())) record_checksum(file, pool_, watcher);
    write_file(output.draft() / "stamp", stamp);
    output.commit();
    return folder;
  }

  // Sessions are loaded on first use, so the weights of the earlier graphs still have to fit as well.
  void expect_room_for(const fs::path& graph, const std::string& model) {
    for (const fs::path& file : files_in(graph.parent_path())) weight_bytes_ += static_cast<Index>(fs::file_size(file));
    if (weight_bytes_ <= available_memory()) return;
    fail(
        "{} has {} of weights or more, but only {} of memory is available. Choose a lower precision, or a smaller "
        "model",
        model, format_bytes(weight_bytes_), format_bytes(available_memory()));
  }

  std::string name_;
  bool one_stage_at_a_time_;
  ThreadPool& pool_;
  std::shared_ptr<Provider> provider_;
  Index weight_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::string_view provider, bool one_stage_at_a_time, ThreadPool& pool) {
  return std::make_unique<OnnxBackend>(provider, one_stage_at_a_time, pool);
}

}  // namespace gloam::ort
