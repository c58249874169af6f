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

float half_at(const std::uint8_t* bytes) { return from_f16(load<std::uint16_t>(bytes)); }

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

// Q4_K and Q5_K: d, dmin, eight 6-bit scales and minimums in 12 bytes, Q5_K's fifth bits, then the nibbles. Each 32
// bytes of those hold one group in their low halves and the next in their high halves.
void append_k_block(const std::uint8_t* block, bool fifth_bits, QuantizedRows& out) {
  const std::uint8_t* packed = block + 4;
  const std::uint8_t* nibbles = block + (fifth_bits ? 48 : 16);
  for (int group = 0; group < 8; ++group) {
    const int steps = group < 4 ? packed[group] & 63 : (packed[group + 4] & 15) | (packed[group - 4] >> 6 << 4);
    const int least = group < 4 ? packed[group + 4] & 63 : (packed[group + 4] >> 4) | (packed[group] >> 6 << 4);
    const float scale = out.scales.emplace_back(half_at(block) * static_cast<float>(steps));
    out.offsets.push_back((fifth_bits ? 0 : 8 * scale) - half_at(block + 2) * static_cast<float>(least));
    for (int i = 0; i < 32; ++i) {
      const int code = (nibbles[group / 2 * 32 + i] >> (group % 2 * 4)) & 15;
      out.codes.push_back(fifth_bits ? 128 | code | ((block[16 + i] >> group & 1) << 4) : code);
    }
  }
}

// Q6_K: 128 bytes of low nibbles, 64 of high pairs of bits, 16 signed scales, then d.
void append_q6_block(const std::uint8_t* block, QuantizedRows& out) {
  for (int column = 0; column < 256; ++column) {
    const int half = column / 128;
    const int quarter = column / 32 % 4;
    const int low = (block[half * 64 + column % 64] >> (quarter / 2 * 4)) & 15;
    const int high = (block[128 + half * 32 + column % 32] >> (quarter * 2)) & 3;
    out.codes.push_back((low | high << 4) - 32 + 128);
  }
  for (int group = 0; group < 16; ++group)
    out.scales.push_back(half_at(block + 208) * load<std::int8_t>(block + 192, group));
}

// Q4_0, Q4_1, Q5_0 and Q5_1: d; in the _1 types, the minimum; in the Q5 types, 32 fifth bits; then 16 bytes that hold
// the first 16 codes in their low halves and the rest in their high halves. The _0 types are centred on their middle.
void append_small_block(const std::uint8_t* block, bool fifth_bits, bool has_minimum, QuantizedRows& out) {
  const float scale = out.scales.emplace_back(half_at(block));
  if (has_minimum) out.offsets.push_back((fifth_bits ? 0 : 8 * scale) + half_at(block + 2));
  const std::uint8_t* bits = block + (has_minimum ? 4 : 2);
  const std::uint8_t* nibbles = bits + (fifth_bits ? 4 : 0);
  for (int i = 0; i < 32; ++i) {
    const int code = (nibbles[i % 16] >> (i / 16 * 4)) & 15;
    out.codes.push_back(fifth_bits ? (code | (bits[i / 8] >> (i % 8) & 1) << 4) + (has_minimum ? 128 : 112) : code);
  }
}

void append_q8_block(const std::uint8_t* block, QuantizedRows& out) {
  out.scales.push_back(half_at(block));
  for (int i = 0; i < 32; ++i) out.codes.push_back(block[2 + i] ^ 128);
}

void append_gguf_block(Element element, const std::uint8_t* block, QuantizedRows& out) {
  using enum Element;
  if (element == kQ8_0) return append_q8_block(block, out);
  if (element == kQ6K) return append_q6_block(block, out);
  if (element == kQ4K || element == kQ5K) return append_k_block(block, element == kQ5K, out);
  append_small_block(block, element == kQ5_0 || element == kQ5_1, element == kQ4_1 || element == kQ5_1, out);
}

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
  switch (element) {
    case Element::kF32:
      return {1, 4};
    case Element::kF16:
    case Element::kBf16:
      return {1, 2};
    case Element::kInt4:
      return {2, 1};
    case Element::kQ8_0:
      return {32, 34};
    case Element::kQ4_0:
      return {32, 18};
    case Element::kQ4_1:
      return {32, 20};
    case Element::kQ5_0:
      return {32, 22};
    case Element::kQ5_1:
      return {32, 24};
    case Element::kQ4K:
      return {256, 144};
    case Element::kQ5K:
      return {256, 176};
    case Element::kQ6K:
      return {256, 210};
    default:
      return {1, 1};
  }
}

std::optional<Grouping> Encoding::grouping() const {
  switch (element) {
    case Element::kInt4:
    case Element::kInt8:
      return Grouping{element == Element::kInt4 ? 4 : 8,
                      scale_columns >= columns ? default_grouping(8, columns).group : scale_columns};
    case Element::kQ8_0:
    case Element::kQ5_0:
      return Grouping{8, 32};
    case Element::kQ4_0:
      return Grouping{4, 32};
    case Element::kQ4_1:
    case Element::kQ4K:
      return Grouping{4, 32, /*has_offsets=*/true, /*has_zeros=*/false};
    case Element::kQ5_1:
    case Element::kQ5K:
      return Grouping{8, 32, /*has_offsets=*/true, /*has_zeros=*/false};
    case Element::kQ6K:
      return Grouping{8, 16};
    default:
      return std::nullopt;
  }
}

QuantizedRows decode_codes(const Encoding& encoding, MatrixBytes matrix, Index first, Index rows) {
  const Grouping grouping = encoding.grouping().value_or(Grouping{8, 1});
  QuantizedRows out{.groups = ceil_div(encoding.columns, grouping.group)};
  out.codes.reserve(rows * out.groups * grouping.group);
  const Index row_bytes = encoding.row_bytes();
  for (Index row = first; row < first + rows; ++row) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(matrix.data) + row * row_bytes;
    if (encoding.scale_columns > 0) {
      append_colibri_row(encoding, grouping, bytes, matrix.scales + encoding.scale_offset(row), out);
      continue;
    }
    for (Index at = 0; at < row_bytes; at += block_of(encoding.element).bytes)
      append_gguf_block(encoding.element, bytes + at, out);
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
    const std::byte* scales = matrix.scales + encoding.scale_offset(first + row);
    fill([&](Index i) { return kFp8Values[load<std::uint8_t>(bytes, i)] * load<float>(scales, i / kFp8Block); });
  }
}

Weight weight_from(const StoredMatrix& matrix) {
  // Calls decode(bytes, first row) on a copy of some rows, which starts where their scales do.
  const auto with_rows = [matrix](Index first, Index rows, const auto& decode) {
    const Encoding& encoding = matrix.encoding;
    const Index skipped = encoding.element == Element::kFp8 ? first % kFp8Block : 0;
    const auto data = std::make_unique_for_overwrite<std::byte[]>((skipped + rows) * encoding.row_bytes());
    matrix.data.file->read_at(matrix.data.offset + first * encoding.row_bytes(), &data[skipped * encoding.row_bytes()],
                              rows * encoding.row_bytes());
    std::vector<std::byte> scales(encoding.scale_offset(skipped + rows - 1) + encoding.scales_per_row() * 4);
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
          }};
}

}  // namespace gloam
