#include "tools/container.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "weights/safetensors.h"

namespace gloam {
namespace {

constexpr Index kGroup = 64;
constexpr Index kTaskRows = 128;

bool drafts(const std::string& name, const Json& config) {
  return name.starts_with(fmt::format("model.layers.{}.", config["num_hidden_layers"].size()));
}
bool indexes(const std::string& name) { return name.find(".indexer.") != std::string::npos; }
bool is_end(const std::string& name) { return name.ends_with("embed_tokens.weight") || name.ends_with("head.weight"); }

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

}  // namespace

std::optional<std::string> container_file_for(const std::string& tensor, Index shard, const Json& config) {
  if (tensor.ends_with("_scale_inv") || tensor.ends_with("_scale") || (drafts(tensor, config) && is_end(tensor)))
    return std::nullopt;
  return fmt::format("out-{}{:05}.safetensors", indexes(tensor) ? "idx-" : drafts(tensor, config) ? "mtp-" : "", shard);
}

Conversion conversion_of(const StoredTensor& tensor, const Json& config) {
  const std::string& name = tensor.name;
  const Index columns = tensor.shape.back();
  if (tensor.shape.size() == 1 || name.ends_with("mlp.gate.weight")) return {&tensor, {Element::kF32, columns}};
  if (drafts(name, config) || indexes(name) || is_end(name)) return {&tensor, {Element::kInt8, columns, columns}};
  return {&tensor, {Element::kInt4, columns, kGroup}};
}

ContainerPlan plan_container(const Checkpoint& checkpoint) {
  const auto shard_of = [](const StoredTensor& tensor) { return tensor.file ? tensor.file->path() : fs::path(); };
  std::map<fs::path, Index> shards;
  for (const auto& [name, tensor] : checkpoint.tensors()) shards.emplace(shard_of(tensor), 0);
  for (Index number = 0; auto& [path, index] : shards) index = number++;
  ContainerPlan plan;
  for (const auto& [name, tensor] : checkpoint.tensors()) {
    const auto file = container_file_for(name, shards.at(shard_of(tensor)), checkpoint.config());
    if (file && tensor.count > 0 && !tensor.shape.empty())
      plan[*file].push_back(conversion_of(tensor, checkpoint.config()));
  }
  return plan;
}

// Floats come first, which keeps them aligned and an expert's three matrices together.
void write_container_file(const Checkpoint& checkpoint, std::span<const Conversion> conversions, const fs::path& path,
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

}  // namespace gloam
