#include "weights/stored_matrix.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace gloam {
namespace {

template <class T>
T load(const void* source, Index index = 0) {
  T value;
  std::memcpy(&value, static_cast<const char*>(source) + index * Index{sizeof value}, sizeof value);
  return value;
}

// E4M3: a bias of 7, no infinities, and one pattern for NaN.
const std::array<float, 256> kFp8Values = [] {
  std::array<float, 256> values{};
  for (int code = 0; code < 128; ++code) {
    const int exponent = code >> 3;
    const auto mantissa = static_cast<float>((code & 7) + (exponent > 0 ? 8 : 0));
    values[code] = code == 127 ? NAN : std::ldexp(mantissa, std::max(exponent, 1) - 10);
    values[code + 128] = -values[code];
  }
  return values;
}();

void append_colibri_row(const Encoding& encoding, Grouping grouping, const std::uint8_t* bytes, const std::byte* scales,
                        QuantizedRows& out) {
  const std::size_t start = out.codes.size();
  out.codes.resize(start + out.groups * grouping.group, grouping.middle());
  std::uint8_t* codes = &out.codes[start];
  for (Index i = 0; i < encoding.columns; ++i)
    codes[i] = grouping.bits == 8 ? bytes[i] ^ 128 : (bytes[i / 2] >> (i % 2 * 4)) & 15;
  for (Index column = 0; column < encoding.columns; column += grouping.group) {
    out.scales.push_back(load<float>(scales, column / encoding.scale_columns));
  }
}

}  // namespace

Block block_of(Element element) {
  if (const BlockType* type = block_type_of(element)) return {type->shape.columns, type->bytes};
  if (element == Element::kF32) return {1, 4};
  if (element == Element::kF16 || element == Element::kBf16) return {1, 2};
  return {element == Element::kInt4 ? 2 : 1, 1};
}

float Encoding::scale_at(const std::byte* scales, Index row, Index column) const {
  const std::byte* its = scales + scale_offset(row);
  const Index index = column / scale_columns;
  if (scale_element == Element::kF32) return load<float>(its, index);
  return scale_element == Element::kBf16 ? from_bf16(load<Bf16>(its, index))
                                         : from_f16(load<std::uint16_t>(its, index));
}

std::optional<Grouping> Encoding::grouping() const {
  if (const BlockType* type = block_type_of(element)) return type->grouping();
  if (element != Element::kInt4 && element != Element::kInt8) return std::nullopt;
  return Grouping{element == Element::kInt4 ? 4 : 8,
                  scale_columns >= columns ? default_grouping(8, columns).group : scale_columns};
}

QuantizedRows decode_codes(const Encoding& encoding, MatrixBytes matrix, Index first, Index rows) {
  const Grouping grouping = encoding.grouping().value_or(Grouping{8, 1});
  QuantizedRows out{.groups = ceil_div(encoding.columns, grouping.group)};
  out.codes.reserve(rows * out.groups * grouping.group);
  const Index row_bytes = encoding.row_bytes();
  for (Index row = first; row < first + rows; ++row) {
    const std::byte* bytes = matrix.data + row * row_bytes;
    if (const BlockType* type = block_type_of(encoding.element)) {
      for (Index at = 0; at < row_bytes; at += type->bytes) append_block(*type, bytes + at, out);
    } else {
      append_colibri_row(encoding, grouping, reinterpret_cast<const std::uint8_t*>(bytes),
                         matrix.scales + encoding.scale_offset(row), out);
    }
  }
  return out;
}

void decode_floats(const Encoding& encoding, MatrixBytes matrix, Index first, std::span<float> out) {
  const Index columns = encoding.columns;
  const Index rows = std::ssize(out) / columns;
  if (const auto grouping = encoding.grouping())
    return dequantize(decode_codes(encoding, matrix, first, rows), columns, *grouping, out);
  for (Index row = 0; row < rows; ++row) {
    const std::byte* bytes = matrix.data + (first + row) * encoding.row_bytes();
    const auto fill = [&](auto value_of) {
      for (Index i = 0; i < columns; ++i) out[row * columns + i] = value_of(i);
    };
    if (encoding.element == Element::kF32) fill([&](Index i) { return load<float>(bytes, i); });
    if (encoding.element == Element::kF16) fill([&](Index i) { return from_f16(load<std::uint16_t>(bytes, i)); });
    if (encoding.element == Element::kBf16) fill([&](Index i) { return from_bf16(load<Bf16>(bytes, i)); });
    if (encoding.element != Element::kFp8) continue;
    for (Index start = 0; start < columns; start += encoding.scale_columns) {
      const float scale = encoding.scale_at(matrix.scales, first + row, start);
      for (Index i = start; i < std::min(columns, start + encoding.scale_columns); ++i)
        out[row * columns + i] = kFp8Values[load<std::uint8_t>(bytes, i)] * scale;
    }
  }
}

Weight weight_from(const StoredMatrix& matrix) {
  // Calls decode(bytes, first row) on a copy of some rows, which starts where their scales do.
  const auto with_rows = [matrix](Index first, Index rows, const auto& decode) {
    const Encoding& encoding = matrix.encoding;
    const Index skipped = first % encoding.scale_rows;
    const auto data = std::make_unique_for_overwrite<std::byte[]>((skipped + rows) * encoding.row_bytes());
    matrix.data.file->read_at(matrix.data.offset + first * encoding.row_bytes(), &data[skipped * encoding.row_bytes()],
                              rows * encoding.row_bytes());
    std::vector<std::byte> scales(encoding.scale_offset(round_up(skipped + rows, encoding.scale_rows)));
    if (!scales.empty())
      matrix.scales.file->read_at(matrix.scales.offset + encoding.scale_offset(first), scales.data(),
                                  std::ssize(scales));
    return decode(MatrixBytes{data.get(), scales.data()}, skipped);
  };
  const Encoding encoding = matrix.encoding;
  return {matrix.name,
          matrix.rows,
          encoding.columns,
          [=](Index first, std::span<float> out) {
            with_rows(first, std::ssize(out) / encoding.columns,
                      [&](MatrixBytes bytes, Index row) { decode_floats(encoding, bytes, row, out); });
          },
          encoding.grouping(),
          [=](Index first, Index rows) {
            return with_rows(first, rows,
                             [&](MatrixBytes bytes, Index row) { return decode_codes(encoding, bytes, row, rows); });
          },
          block_type_of(encoding.element),
          [data = matrix.data, encoding](Index first, Index rows, std::byte* out) {
            data.file->read_at(data.offset + first * encoding.row_bytes(), out, rows * encoding.row_bytes());
          }};
}

}  // namespace gloam
