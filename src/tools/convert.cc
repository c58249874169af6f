#include "tools/convert.h"

#include <fcntl.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/system.h"
#include "base/thread_pool.h"
#include "runtime/open_model.h"
#include "weights/safetensors.h"
#include "weights/side_files.h"

namespace gloam {
namespace {

constexpr Index kGroup = 64;
constexpr Index kTaskRows = 128;
constexpr Index kMaxMarkBytes = 100'000'000;
constexpr std::array kSideFiles = {"tokenizer.json", "tokenizer_config.json", "chat_template.jinja",
                                   "generation_config.json", "config.json"};

struct Conversion {
  const StoredTensor* source;
  Encoding encoding;  // F32, int4 or int8.

  Index rows() const { return source->count / encoding.columns; }
  Index bytes() const { return rows() * (encoding.row_bytes() + encoding.scales_per_row() * 4); }
};

// By the name of the file that they go into.
using Plan = std::map<std::string, std::vector<Conversion>>;

void expect_experts(const ModelFacts& facts) {
  if (!facts.has_experts)
    fail<UsageError>("convert is for GLM-5 and GLM-4.7-Flash; a {} runs as it is", facts.architecture);
}

Plan plan_conversion(const Checkpoint& checkpoint) {
  const std::string draft_layer = fmt::format("model.layers.{}.", checkpoint.config()["num_hidden_layers"].size());
  const auto shard_of = [](const StoredTensor& tensor) { return tensor.file ? tensor.file->path() : fs::path(); };
  std::map<fs::path, Index> shards;
  for (const auto& [name, tensor] : checkpoint.tensors()) shards.emplace(shard_of(tensor), 0);
  for (Index number = 0; auto& [path, index] : shards) index = number++;
  Plan plan;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    const bool drafts = name.starts_with(draft_layer);
    const bool indexes = name.find(".indexer.") != std::string::npos;
    const bool is_end = name.ends_with("embed_tokens.weight") || name.ends_with("head.weight");
    if (name.ends_with("_scale_inv") || (drafts && is_end) || tensor.count == 0 || tensor.shape.empty()) continue;
    const Index columns = tensor.shape.back();
    Encoding encoding{Element::kInt4, columns, kGroup};
    if (drafts || indexes || is_end) encoding = {Element::kInt8, columns, columns};
    if (tensor.shape.size() == 1 || name.ends_with("mlp.gate.weight")) encoding = {Element::kF32, columns};
    const char* kind = indexes ? "idx-" : drafts ? "mtp-" : "";
    plan[fmt::format("out-{}{:05}.safetensors", kind, shards.at(shard_of(tensor)))].push_back({&tensor, encoding});
  }
  return plan;
}

// Returns the bytes that the plan writes.
Index expect_room(const Plan& plan, const fs::path& destination) {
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
  watcher.note(fmt::format("the container will take {}, besides the download",
                           format_bytes(expect_room(plan_conversion(*imagined.checkpoint()), destination))));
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

// Rounds to nearest, with the largest weight of each group on the highest code.
void encode_row(const Encoding& encoding, const float* weights, char* bytes, float* scales) {
  const float highest = encoding.element == Element::kInt4 ? 7 : 127;
  for (Index start = 0; start < encoding.columns; start += encoding.scale_columns) {
    const Index end = std::min(encoding.columns, start + encoding.scale_columns);
    float largest = 0;
    for (Index i = start; i < end; ++i) largest = std::max(largest, std::abs(weights[i]));
    const float scale = *scales++ = std::max(largest / highest, 1e-8F);
    for (Index i = start; i < end; ++i) {
      const auto code = static_cast<int>(round_small(weights[i] / scale));
      if (encoding.element == Element::kInt8) {
        bytes[i] = static_cast<char>(code);
      } else {
        bytes[i / 2] = static_cast<char>(bytes[i / 2] | (code + 8) << (i % 2 * 4));
      }
    }
  }
}

void convert_tensor(const Checkpoint& checkpoint, const Conversion& conversion, const AtomicFile& file,
                    Index data_offset, Index scales_offset, ThreadPool& pool) {
  const Encoding& encoding = conversion.encoding;
  const Weight weight = checkpoint.weight(conversion.source->name, conversion.source->shape);
  pool.run(ceil_div(weight.rows, kTaskRows), [&](Index task, int /*thread*/) {
    const Index first = task * kTaskRows;
    const Index rows = std::min(kTaskRows, weight.rows - first);
    const std::vector<float> values = weight.read_rows(first, rows);
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      fail_damaged(*conversion.source->file,
                   fmt::format("the tensor {} holds values that are not finite", weight.name));
    }
    if (encoding.element == Element::kF32)
      return file.write_at(data_offset + first * encoding.row_bytes(), bytes_of(std::span(values)));
    std::string bytes(rows * encoding.row_bytes(), '\0');
    std::vector<float> scales(rows * encoding.scales_per_row());
    for (Index r = 0; r < rows; ++r) {
      encode_row(encoding, &values[r * encoding.columns], &bytes[r * encoding.row_bytes()],
                 &scales[r * encoding.scales_per_row()]);
    }
    file.write_at(data_offset + first * encoding.row_bytes(), bytes);
    file.write_at(scales_offset + encoding.scale_offset(first), bytes_of(std::span(scales)));
  });
}

// Floats come first, which keeps them aligned and an expert's three matrices together.
void write_shard(const Checkpoint& checkpoint, std::span<const Conversion> conversions, const fs::path& path,
                 ThreadPool& pool, const std::function<void(Index bytes)>& on_progress) {
  std::vector<StoredTensor> tensors;
  for (const Conversion& conversion : conversions) {
    const StoredTensor& source = *conversion.source;
    const Index scales = conversion.rows() * conversion.encoding.scales_per_row();
    tensors.push_back(scales > 0 ? StoredTensor{source.name + ".qs", "", Element::kF32, {scales}, scales}
                                 : StoredTensor{source.name, "", Element::kF32, source.shape, source.count});
  }
  for (const Conversion& conversion : conversions) {
    const Index bytes = conversion.rows() * conversion.encoding.row_bytes();
    if (conversion.encoding.element != Element::kF32)
      tensors.push_back({conversion.source->name, "", Element::kU8, {bytes}, bytes});
  }
  AtomicFile file(path, path.string() + ".partial");
  file.write(lay_out_safetensors(tensors));
  for (std::size_t index = 0, codes = conversions.size(); index < conversions.size(); ++index) {
    const Index floats_offset = tensors[index].offset;
    const bool quantized = conversions[index].encoding.element != Element::kF32;
    convert_tensor(checkpoint, conversions[index], file, quantized ? tensors[codes++].offset : floats_offset,
                   floats_offset, pool);
    on_progress(conversions[index].bytes());
  }
  file.commit();
}

}  // namespace

void convert_to_container(const ModelSource& source, const fs::path& destination, int threads, Watcher& watcher) {
  const fs::path mark = destination / kUnfinishedMark;
  if (fs::exists(destination) &&
      (!fs::is_directory(destination) || (!fs::is_empty(destination) && !fs::exists(mark)))) {
    fail("{} is not an empty folder or an unfinished conversion; choose another -o", destination.string());
  }
  const auto check = [&](const Json& config) { expect_convertible(config, destination, watcher); };
  const OpenModel model(locate_model(source, watcher, Task::kChat, check));  // This checks every tensor.
  expect_experts(model.facts());
  const Checkpoint& checkpoint = *model.checkpoint();
  if (checkpoint.gguf_settings() || is_container_file(*weight_files(checkpoint.path()).begin())) {
    fail<UsageError>("{} is quantized already, and runs as it is", checkpoint.path().string());
  }

  for (const char* name : kSideFiles) expect_copyable(checkpoint.path() / name);
  if (!fs::exists(checkpoint.path() / "tokenizer.json"))
    watcher.warn("the source has no tokenizer.json; copy one into the container before you chat with it");
  make_folders(destination);
  File lock(mark, O_RDWR | O_CREAT);
  lock.lock(watcher);
  if (lock.is_deleted()) fail("another process has just finished {}", destination.string());
  const std::string identity = identity_of(checkpoint);
  if (lock.size() == 0) lock.write(identity);
  if (read_file(mark, kMaxMarkBytes) != identity)
    fail("{} holds part of another model's conversion; remove it, or choose another -o", destination.string());

  Plan plan = plan_conversion(checkpoint);
  std::erase_if(plan, [&](const auto& shard) { return fs::exists(destination / shard.first); });
  for (const auto& [name, conversions] : plan) fs::remove(destination / (name + ".partial"));
  const Index total = expect_room(plan, destination);
  watcher.note(fmt::format("writing {} in {} files", format_bytes(total), plan.size()));

  ThreadPool pool(thread_count(threads));
  Index done = 0;
  for (const auto& [name, conversions] : plan) {
    write_shard(checkpoint, conversions, destination / name, pool, [&](Index bytes) {
      watcher.progress("converting", static_cast<double>(done += bytes), static_cast<double>(total));
      watcher.poll();
    });
  }
  for (const char* name : kSideFiles) {
    if (fs::exists(checkpoint.path() / name)) copy_side_file(checkpoint.path() / name, destination / name);
  }
  fs::remove(mark);
}

}  // namespace gloam
