#include "tools/convert.h"

#include <fcntl.h>

#include <algorithm>

#include "base/error.h"
#include "base/system.h"
#include "runtime/open_model.h"
#include "tools/container.h"
#include "weights/hub/hub.h"
#include "weights/safetensors.h"
#include "weights/side_files.h"

namespace gloam {
namespace {

constexpr Index kMaxMarkBytes = 100'000'000;
constexpr const char* kBorrowedFolder = ".source";
constexpr std::array kSideFiles = {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja",
                                   "generation_config.json", "config.json"};

void expect_experts(const ModelFacts& facts) {
  if (!facts.has_experts)
    fail<UsageError>("convert is for mixtures of experts, such as GLM-5; a {} runs as it is", facts.architecture);
}

// Returns the bytes that the plan writes.
Index expect_room(const ContainerPlan& plan, const fs::path& destination) {
  Index total = 0;
  for (const auto& [name, conversions] : plan) {
    for (const Conversion& conversion : conversions) total += conversion.bytes();
  }
  if (const auto space = static_cast<Index>(fs::space(destination).available); total > space) {
    fail("the container needs {} more, but {} has only {} free. Make room, and run the command again",
         format_bytes(total), destination.string(), format_bytes(space));
  }
  return total;
}

// Before a download of hours, from the config alone.
void expect_convertible(const Json& config, const fs::path& destination, Watcher& watcher) {
  expect_experts(read_facts(config));
  const OpenModel imagined(config);
  make_folders(destination);
  if (fs::exists(destination / kUnfinishedMark)) return;
  watcher.note(fmt::format("the container will take {}",
                           format_bytes(expect_room(plan_container(*imagined.checkpoint()), destination))));
}

// It stays the same when the files are moved or copied.
std::string identity_of(const Checkpoint& checkpoint) {
  std::string identity;
  for (const std::string& name : weight_files(checkpoint.path())) {
    const File file(checkpoint.path() / name, O_RDONLY);
    std::string tail(std::min<Index>(file.size(), 1 << 20), '\0');
    file.read_at(file.size() - std::ssize(tail), tail.data(), std::ssize(tail));
    identity += fmt::format("{} {} {:x}\n", name, file.size(), std::hash<std::string>()(tail));
  }
  return identity;
}

class Converter {
 public:
  // An earlier attempt must have been on a source with one of these identities. A new one is given the first.
  Converter(fs::path source, fs::path destination, const std::vector<std::string>& identities, int threads,
            Watcher& watcher)
      : source_(std::move(source)),
        destination_(std::move(destination)),
        watcher_(watcher),
        pool_(thread_count(threads)) {
    for (const char* name : kSideFiles) expect_copyable(source_ / name);
    if (!fs::exists(source_ / "tokenizer.json"))
      watcher.warn("the source has no tokenizer.json; copy one into the container before you chat with it");
    make_folders(destination_);
    File& mark = mark_.emplace(destination_ / kUnfinishedMark, O_RDWR | O_CREAT);
    mark.lock(watcher);
    if (mark.is_deleted()) fail("another process has just finished {}", destination_.string());
    if (mark.size() == 0) mark.write(identities[0]);
    if (std::ranges::count(identities, read_file(destination_ / kUnfinishedMark, kMaxMarkBytes)) == 0)
      fail("{} holds part of another model's conversion; remove it, or choose another -o", destination_.string());
  }

  void convert(const Checkpoint& checkpoint, ContainerPlan plan) {
    std::erase_if(plan, [&](const auto& file) { return fs::exists(destination_ / file.first); });
    for (const auto& [name, conversions] : plan) fs::remove(destination_ / (name + ".partial"));
    const Index total = expect_room(plan, destination_);
    watcher_.note(fmt::format("writing {} in {} files", format_bytes(total), plan.size()));
    Index done = 0;
    for (const auto& [name, conversions] : plan) {
      write_container_file(checkpoint, conversions, destination_ / name, pool_, [&](Index bytes) {
        watcher_.progress("converting", static_cast<double>(done += bytes), static_cast<double>(total));
        watcher_.poll();
      });
    }
  }

  // For a snapshot that has only its index: each shard is fetched for its turn, and dropped after its last use.
  void fetch_and_convert() {
    const Json config = Json::read(source_ / "config.json");
    const Json index = Json::read(source_ / kWeightsIndexFile)["weight_map"];
    std::map<std::string, std::vector<std::string>> shards;
    index.for_each_member([&](const std::string& name, const Json& shard) { shards[shard.string()].push_back(name); });
    const OpenModel imagined(config);
    for (Index number = 0; const auto& [shard, names] : shards) {
      std::map<std::string, std::string> files;  // Of the tensors that are still to be written.
      std::set<std::string> needed;
      for (const std::string& name : names) {
        const auto file = container_file_for(name, number, config);
        if (!file || fs::exists(destination_ / *file)) continue;
        files[name] = *file;
        needed.insert({shard, index[name + "_scale_inv"].otherwise(index[name + "_scale"]).string_or(shard)});
      }
      ++number;
      if (needed.empty()) continue;
      watcher_.note(fmt::format("shard {} of {}", number, shards.size()));
      std::vector<StoredTensor> tensors;
      for (const fs::path& path : borrow_files(source_, needed, destination_ / kBorrowedFolder, watcher_))
        std::ranges::move(read_safetensors(path), std::back_inserter(tensors));
      const Checkpoint part(source_, tensors, "", config);
      convert(part, plan_part(part, files, *imagined.checkpoint()));
    }
  }

  void finish() {
    fs::remove_all(destination_ / kBorrowedFolder);
    for (const char* name : kSideFiles) {
      if (fs::exists(source_ / name)) copy_side_file(source_ / name, destination_ / name);
    }
    fs::remove(destination_ / kUnfinishedMark);
  }

 private:
  static ContainerPlan plan_part(const Checkpoint& part, const std::map<std::string, std::string>& files,
                                 const Checkpoint& imagined) {
    ContainerPlan plan;
    for (const auto& [name, file] : files) {
      const auto expected = imagined.tensors().find(name);
      if (expected != imagined.tensors().end()) part.weight(name, expected->second.shape);  // This checks it.
      const auto found = part.tensors().find(name);
      if (found != part.tensors().end() && found->second.count > 0 && !found->second.shape.empty())
        plan[file].push_back(conversion_of(found->second, part.config()));
    }
    return plan;
  }

  fs::path source_;
  fs::path destination_;
  Watcher& watcher_;
  ThreadPool pool_;
  std::optional<File> mark_;
};

}  // namespace

void convert_to_container(ModelSource source, const fs::path& destination, int threads, Watcher& watcher) {
  if (fs::exists(destination) &&
      (!fs::is_directory(destination) || (!fs::is_empty(destination) && !fs::exists(destination / kUnfinishedMark)))) {
    fail("{} is not an empty folder or an unfinished conversion; choose another -o", destination.string());
  }
  if (names_a_gguf(source)) fail<UsageError>("{} is a GGUF file, which runs as it is", source.model);
  source.leaves_shards = true;
  const auto check = [&](const Json& config) { expect_convertible(config, destination, watcher); };
  const fs::path path = locate_model(source, watcher, Task::kChat, check);
  std::vector<std::string> identities;
  if (const std::optional<Origin> origin = snapshot_origin(path))
    identities.push_back(origin->id + " " + origin->commit);

  if (!fs::exists(source.model) && !has_all_weight_files(path)) {
    Converter converter(path, destination, identities, threads, watcher);
    converter.fetch_and_convert();
    converter.finish();
    const OpenModel whole(destination);  // No shard alone can show that a tensor is missing.
    return;
  }
  const OpenModel model(path);  // This checks every tensor.
  expect_experts(model.facts());
  const Checkpoint& checkpoint = *model.checkpoint();
  if (checkpoint.gguf_settings() || is_container_file(*weight_files(path).begin()))
    fail<UsageError>("{} is quantized already, and runs as it is", path.string());
  identities.insert(identities.begin(), identity_of(checkpoint));
  Converter converter(path, destination, identities, threads, watcher);
  converter.convert(checkpoint, plan_container(checkpoint));
  converter.finish();
}

}  // namespace gloam
