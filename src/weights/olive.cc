#include "weights/olive.h"

#include <fmt/ranges.h>

#include <bit>
#include <numeric>

#include "base/error.h"

namespace gloam {
namespace {

struct OliveMatrix {
  StoredTensor codes;
  StoredTensor scales;
  std::optional<StoredTensor> zeros;
  Index columns = 0;
  int bits = 0;
  Index group = 0;

  Index groups() const { return columns / group; }
  // One scale may serve the whole matrix.
  Index scale_row(Index row) const { return scales.shape[0] == 1 ? 0 : row; }

  // A row of `count` values, which are packed from the low bits of each byte.
  std::vector<std::uint8_t> unpack(const StoredTensor& tensor, Index row, Index count) const {
    std::vector<std::uint8_t> bytes(tensor.shape[1]);
    tensor.file->read_at(tensor.offset + row * std::ssize(bytes), bytes.data(), std::ssize(bytes));
    std::vector<std::uint8_t> values(count);
    for (Index i = 0; i < count; ++i) values[i] = (bytes[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
    return values;
  }

  // A stored group that is cut into several lends each its scale and its zero.
  QuantizedRows read(Grouping grouping, Index first, Index count) const {
    QuantizedRows result{.groups = ceil_div(columns, grouping.group)};
    std::vector<float> row_scales(groups());
    for (Index row = first; row < first + count; ++row) {
      scales.read(scale_row(row) * groups(), row_scales);
      const std::vector<std::uint8_t> row_zeros =
          zeros ? unpack(*zeros, scale_row(row), groups()) : std::vector<std::uint8_t>(groups(), 1 << (bits - 1));
      std::vector<std::uint8_t> row_codes = unpack(codes, row, columns);
      row_codes.resize(result.groups * grouping.group, row_zeros.back());
      result.codes.insert(result.codes.end(), row_codes.begin(), row_codes.end());
      for (Index column = 0; column < columns; column += grouping.group) {
        result.scales.push_back(row_scales[column / group]);
        if (grouping.has_offsets) result.zeros.push_back(row_zeros[column / group]);
      }
    }
    return result;
  }
};

[[noreturn]] void reject(const StoredTensor& tensor, std::string_view problem) {
  fail("{}: the quantized tensor {} ({} {}) {}", tensor.file->path().string(), tensor.name, tensor.type_name,
       tensor.shape, problem);
}

}  // namespace

void expect_known_quantization(const Json& config) {
  const Json settings = config["quantization_config"];
  if (!settings) return;
  if (settings["quant_method"].string_or("") == "compressed-tensors" &&
      settings["format"].string_or("") == "float-quantized")
    return;
  if (const std::string method = settings["quant_method"].string_or("unnamed"); method != "olive" && method != "fp8") {
    settings["quant_method"].reject(fmt::format(
        "is {:?}, which gloam does not read. Use the model's float or FP8 weights, a GGUF, or Olive's", method));
  }
}

const StoredTensor* find_olive_codes(const std::map<std::string, StoredTensor>& tensors, const std::string& name) {
  for (const std::string& spelling : {name + "_qweight", name.substr(0, name.rfind('.')) + ".qweight"}) {
    if (const auto found = tensors.find(spelling); name.ends_with(".weight") && found != tensors.end())
      return &found->second;
  }
  return nullptr;
}

Weight olive_weight(const std::map<std::string, StoredTensor>& tensors, const std::string& name, Index rows,
                    Index columns) {
  OliveMatrix matrix{.codes = *find_olive_codes(tensors, name), .columns = columns};
  const StoredTensor& codes = matrix.codes;
  if (codes.element != Element::kU8) reject(codes, "is packed as GPTQ or AWQ do it, which gloam does not read");
  for (const int bits : {2, 4, 8}) {
    if (codes.shape == Shape{rows, ceil_div(columns * bits, 8)}) matrix.bits = bits;
  }
  if (matrix.bits == 0) reject(codes, fmt::format("is not [{}, {}] in 2, 4 or 8 bits", rows, columns));

  const std::string stem = codes.name.substr(0, codes.name.size() - std::string_view("qweight").size());
  if (!tensors.contains(stem + "scales")) reject(codes, "has no scales");
  const StoredTensor& scales = matrix.scales = tensors.at(stem + "scales");
  const bool by_rows =
      scales.shape.size() == 2 && scales.shape[0] == rows && scales.count > 0 && columns % scales.shape[1] == 0;
  if (!scales.is_float() || (!by_rows && scales.shape != Shape{1, 1})) reject(scales, "does not fit its codes");
  matrix.group = columns / scales.shape[1];
  if (tensors.contains(stem + "qzeros")) {
    const StoredTensor& zeros = matrix.zeros.emplace(tensors.at(stem + "qzeros"));
    if (zeros.element != Element::kU8 ||
        zeros.shape != Shape{scales.shape[0], ceil_div(matrix.groups() * matrix.bits, 8)}) {
      reject(zeros, "does not fit its scales");
    }
  }

  // Two-bit codes are held in four bits, where their zero is no longer the middle.
  Grouping grouping{std::max(matrix.bits, 4), std::gcd(matrix.group, kLargestGroup), matrix.zeros || matrix.bits == 2};
  if (grouping.group < kSmallestGroup && matrix.groups() > 1) reject(scales, "has groups that are no multiple of 16");
  grouping.group = std::max(grouping.group, kSmallestGroup);
  return weight_from(name, rows, columns, grouping,
                     [matrix, grouping](Index first, Index count) { return matrix.read(grouping, first, count); });
}

}  // namespace gloam
