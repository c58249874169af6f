#include "weights/checkpoint.h"

#include <fcntl.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "weights/olive.h"
#include "weights/safetensors.h"

namespace gloam {
namespace {

constexpr std::string_view kRemedy = "Use the config and the weights of one and the same model";

[[noreturn]] void reject(const StoredTensor& tensor, std::string_view problem) {
  fail("{}: the tensor {} {}", tensor.file->path().string(), tensor.name, problem);
}

// Colibri stores flat bytes and flat scales, so their two lengths must tell the form.
Encoding colibri_encoding(const StoredTensor& codes, const StoredTensor& scales, Index rows, Index columns) {
  for (const Element element : {Element::kInt8, Element::kInt4}) {
    for (const Index group : {columns, Index{64}, Index{128}, Index{32}, Index{256}, Index{16}}) {
      const Encoding encoding{element, columns, group};
      if (codes.count == rows * encoding.row_bytes() && scales.count == rows * encoding.scales_per_row())
        return encoding;
    }
  }
  reject(codes, fmt::format("has {} bytes and {} scales, which is neither int4 nor int8 of [{}, {}]", codes.count,
                            scales.count, rows, columns));
}

Encoding fp8_encoding(const StoredTensor& scales, Index rows, Index columns) {
  const bool is_by_rows = scales.shape == Shape{rows, 1};
  return {Element::kFp8, columns, is_by_rows ? columns : kFp8Block, is_by_rows ? 1 : kFp8Block, scales.element};
}

}  // namespace

bool is_container_file(std::string_view name) {
  return name.starts_with("out-") && name.ends_with(".safetensors") && name.find('/') == std::string_view::npos;
}

std::set<std::string> weight_files(const fs::path& folder) {
  if (fs::exists(folder / kWeightsFile)) return {kWeightsFile};
  std::set<std::string> names;
  Json::read_if_present(folder / kWeightsIndexFile)["weight_map"].for_each_member(
      [&](const std::string&, const Json& shard) {
        if (!stays_inside(shard.string())) shard.reject("names a file outside the model's folder");
        names.insert(shard.string());
      });
  std::set<std::string> container;
  for (const fs::path& path : fs::directory_iterator(folder)) {
    if (is_container_file(path.filename().string())) container.insert(path.filename());
  }
  if (!container.empty()) return container;  // An index beside them is a copy of their source's.
  return names.empty() ? std::set<std::string>{kWeightsFile} : names;
}

bool has_all_weight_files(const fs::path& folder) {
  return std::ranges::all_of(weight_files(folder), [&](const std::string& name) { return fs::exists(folder / name); });
}

Checkpoint::Checkpoint(fs::path path, const std::vector<StoredTensor>& tensors, std::string stamp, Json config,
                       Json gguf_settings)
    : path_(std::move(path)),
      config_(std::move(config)),
      gguf_settings_(std::move(gguf_settings)),
      stamp_(std::move(stamp)) {
  for (const StoredTensor& tensor : tensors) add(tensor);
}

Checkpoint::Checkpoint(fs::path folder) : path_(std::move(folder)) {
  if (fs::exists(path_ / kUnfinishedMark))
    fail("{} is an unfinished conversion; run the same `gloam convert` again", path_.string());
  if (!fs::exists(path_ / "config.json")) {
    fail("{} has no config.json; give the folder that holds the model's config and weights, or a GGUF file",
         path_.string());
  }
  config_ = Json::read(path_ / "config.json");
  stamp_ = File(path_ / "config.json", O_RDONLY).stamp();
  std::set<fs::path> seen;  // An index can name one file in countless ways.
  for (const std::string& name : weight_files(path_)) {
    const fs::path path = path_ / name;
    if (!fs::exists(path) && name == kWeightsFile) {
      fail("{} has no weights in the safetensors format; download {}, or {} and its shards", path_.string(), name,
           kWeightsIndexFile);
    }
    if (!fs::exists(path)) fail("{} is missing; download that shard", path.string());
    if (!seen.insert(fs::canonical(path)).second) continue;
    for (const StoredTensor& tensor : read_safetensors(path)) add(tensor);
    stamp_ += " " + File(path, O_RDONLY).stamp();
  }
}

void Checkpoint::add(const StoredTensor& tensor) {
  if (tensors_.size() == kMaxTensors) fail_with_too_many_tensors(path_);
  const auto [place, added] = tensors_.emplace(tensor.name, tensor);
  if (added) return;
  fail("{} and {} both hold the tensor {}; download the shards of one revision again",
       place->second.file->path().string(), tensor.file->path().string(), tensor.name);
}

bool Checkpoint::has(const std::string& name) const {
  return imagined_ || tensors_.contains(name) || find_olive_codes(tensors_, name) != nullptr;
}

const StoredTensor& Checkpoint::require(const std::string& name, const Shape& shape) const {
  if (imagined_) {
    if (tensors_.size() == kMaxTensors) config_.reject(fmt::format("calls for more than {} tensors", kMaxTensors));
    Index count = 1;
    for (const Index extent : shape) {
      if (extent > kMaxElements / count) config_.reject(fmt::format("gives {} the impossible shape {}", name, shape));
      count *= extent;
    }
    tensors_[name] = {name, "BF16", Element::kBf16, shape, count};
  }
  const auto found = tensors_.find(name);
  if (found == tensors_.end())
    fail("{}: its config calls for the tensor {}, which the weights lack. A shard may be missing. {}", path_.string(),
         name, kRemedy);
  return found->second;
}

void Checkpoint::expect_shape(const StoredTensor& tensor, const Shape& shape) const {
  if (tensor.shape == shape) return;
  reject(tensor, fmt::format("has shape {}, but {} implies {}. {}", tensor.shape,
                             gguf_settings_ ? "the header"
                             : config_      ? "config.json"
                                            : "the model",
                             shape, kRemedy));
}

Index Checkpoint::extent(const std::string& name, Index axis) const {
  const StoredTensor& tensor = require(name, {});
  if (axis >= std::ssize(tensor.shape) || tensor.shape[axis] < 1 || tensor.shape[axis] > Index{1} << 24)
    reject(tensor, fmt::format("has the unexpected shape {}", tensor.shape));
  return tensor.shape[axis];
}

Weight Checkpoint::weight(const std::string& name, const Shape& shape) const {
  if (shape.size() == 2 && find_olive_codes(tensors_, name) != nullptr)
    return olive_weight(tensors_, name, shape[0], shape[1]);
  const StoredTensor& tensor = require(name, shape);
  if (shape.size() == 2 && !tensor.is_float()) return weight_from(matrix(name, shape[0], shape[1]));
  expect_shape(tensor, shape);
  if (!tensor.is_float())
    reject(tensor, fmt::format("has type {}, where F32, F16 or BF16 is needed", tensor.type_name));
  return weight_from(tensor);
}

StoredMatrix Checkpoint::matrix(const std::string& name, Index rows, Index columns) const {
  const StoredTensor& tensor = require(name, {rows, columns});
  StoredMatrix matrix{name, {tensor.element, columns}, rows};
  if (tensor.element == Element::kOther)
    reject(tensor, fmt::format("has type {}, which gloam does not read", tensor.type_name));
  if (tensor.element != Element::kU8) expect_shape(tensor, {rows, columns});
  if (tensor.element == Element::kU8 || tensor.element == Element::kFp8) {
    const bool is_fp8 = tensor.element == Element::kFp8;
    const bool is_compressed = tensors_.contains(name + "_scale");  // As compressed-tensors names them.
    const StoredTensor& scales = require(name + (!is_fp8 ? ".qs" : is_compressed ? "_scale" : "_scale_inv"), {});
    if (is_fp8 ? !scales.is_float() : scales.element != Element::kF32)
      reject(scales, fmt::format("has type {}, where F32 is needed", scales.type_name));
    matrix.scales = {scales.file, scales.offset, scales.count * block_of(scales.element).bytes};
    matrix.encoding = is_fp8 ? fp8_encoding(scales, rows, columns) : colibri_encoding(tensor, scales, rows, columns);
    if (is_fp8) expect_shape(scales, {ceil_div(rows, matrix.encoding.scale_rows), matrix.encoding.scales_per_row()});
  }
  matrix.data = {tensor.file, tensor.offset, rows * matrix.encoding.row_bytes()};
  return matrix;
}

Scope find_scope(const Checkpoint& checkpoint, std::initializer_list<const char*> prefixes, std::string_view landmark) {
  for (const char* prefix : prefixes) {
    if (Scope scope(checkpoint, prefix); scope.has(landmark)) return scope;
  }
  return {checkpoint, *prefixes.begin()};
}

}  // namespace gloam
