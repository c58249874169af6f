#include "weights/safetensors.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/json.h"

namespace gloam {
namespace {

constexpr Index kLengthBytes = 8;
constexpr Index kMaxHeaderBytes = 100'000'000;  // The format's own limit.

struct KnownType {
  std::string_view name;
  Element element;
  Index bytes;
};

constexpr std::array<KnownType, 5> kKnownTypes = {{{"F32", Element::kF32, 4},
                                                   {"F16", Element::kF16, 2},
                                                   {"BF16", Element::kBf16, 2},
                                                   {"U8", Element::kU8, 1},
                                                   {"F8_E4M3", Element::kFp8, 1}}};

std::string read_header(const StoredFile& file) {
  if (file.size() < kLengthBytes) fail_damaged(file, "it is too short to be a safetensors file");
  std::array<char, kLengthBytes> start{};
  file.read_at(0, start.data(), kLengthBytes);
  expect_no_lfs_pointer(file);
  const auto length = std::bit_cast<Index>(start);
  if (length < 0 || length > std::min(kMaxHeaderBytes, file.size() - kLengthBytes)) {
    fail_damaged(file, "it is truncated, or is not a safetensors file");
  }
  std::string header(length, '\0');
  file.read_at(kLengthBytes, header.data(), length);
  return header;
}

StoredTensor read_entry(const std::shared_ptr<const StoredFile>& file, Index data_start, const std::string& name,
                        const Json& entry) {
  if (name.size() > kMaxTensorNameBytes)
    entry.reject(fmt::format("is a name of more than {} bytes", kMaxTensorNameBytes));
  StoredTensor tensor{.name = name, .type_name = entry["dtype"].string(), .count = 1, .file = file};
  for (const Json& extent : entry["shape"].items()) {
    if (tensor.shape.size() == kMaxRank) entry["shape"].reject(fmt::format("has more than {} dimensions", kMaxRank));
    tensor.shape.push_back(extent.integer(0, kMaxElements / std::max<Index>(tensor.count, 1)));
    tensor.count *= tensor.shape.back();
  }
  const std::vector<Json> range = entry["data_offsets"].items();
  if (range.size() != 2) entry["data_offsets"].reject("should hold two numbers");
  const Index begin = range[0].integer(0, kMaxOffset);
  const Index end = range[1].integer(begin, kMaxOffset);
  if (data_start + end > file->size()) {
    fail_damaged(*file, fmt::format("it is truncated, with {} bytes where tensor {} needs {}", file->size(), name,
                                    data_start + end));
  }
  tensor.offset = data_start + begin;
  const auto* type = std::ranges::find(kKnownTypes, tensor.type_name, &KnownType::name);
  if (type == kKnownTypes.end()) return tensor;  // An error only if a model asks for it.
  tensor.element = type->element;
  if (end - begin != tensor.count * type->bytes) {
    fail_damaged(*file,
                 fmt::format("tensor {} is {} {} but has {} bytes", name, type->name, tensor.shape, end - begin));
  }
  return tensor;
}

}  // namespace

std::vector<StoredTensor> read_safetensors(const fs::path& path) {
  const auto file = std::make_shared<const StoredFile>(path);
  const std::string header = read_header(*file);
  std::vector<StoredTensor> tensors;
  Json::parse(header, "the header of " + path.string())
      .for_each_member([&](const std::string& name, const Json& entry) {
        if (tensors.size() > kMaxTensors) fail_with_too_many_tensors(path);
        if (name != "__metadata__") tensors.push_back(read_entry(file, kLengthBytes + std::ssize(header), name, entry));
      });
  return tensors;
}

std::string lay_out_safetensors(std::span<StoredTensor> tensors) {
  std::vector<std::string> entries;
  Index end = 0;
  for (StoredTensor& tensor : tensors) {
    const KnownType& type = *std::ranges::find(kKnownTypes, tensor.element, &KnownType::element);
    tensor.offset = std::exchange(end, end + tensor.count * type.bytes);
    entries.push_back(fmt::format(R"({}:{{"dtype":"{}","shape":{},"data_offsets":[{},{}]}})", json_string(tensor.name),
                                  type.name, tensor.shape, tensor.offset, end));
  }
  std::string header = fmt::format("{{{}}}", fmt::join(entries, ","));
  const Index length = round_up(std::ssize(header), 8);
  header.resize(length, ' ');
  for (StoredTensor& tensor : tensors) tensor.offset += kLengthBytes + length;
  return std::string(bytes_of(std::span(&length, 1))) + header;
}

void write_safetensors(const fs::path& path, const std::map<std::string, Matrix>& matrices) {
  std::vector<StoredTensor> tensors;
  tensors.reserve(matrices.size());
  for (const auto& [name, matrix] : matrices)
    tensors.push_back({name, "", Element::kF32, {matrix.rows, matrix.channels}, std::ssize(matrix.values)});
  AtomicFile file(path);
  file.write(lay_out_safetensors(tensors));
  for (const auto& [name, matrix] : matrices) file.write(bytes_of(std::span(matrix.values)));
  file.commit();
}

}  // namespace gloam
