#include "backends/vulkan/matrix.h"

#include <algorithm>
#include <cstring>

namespace gloam::vulkan {
namespace {

constexpr Index kRunColumns = 16;
constexpr Index kRowsPerTask = 32;
constexpr Index kBytesAtOnce = Index{16} << 20;

// The blocks that the shaders read are the first of kBlockTypes, in the same order.
constexpr Index kNativeBlockTypes = static_cast<Index>(Format::kQ6K) - static_cast<Index>(Format::kQ8_0) + 1;
static_assert(kBlockTypes[0].element == Element::kQ8_0 && kBlockTypes[kNativeBlockTypes - 1].element == Element::kQ6K);

const BlockType& blocks_of(Format format) {
  return kBlockTypes.at(static_cast<Index>(format) - static_cast<Index>(Format::kQ8_0));
}

Index code_bytes(const MatrixLayout& layout) {
  return round_up(layout.columns, kRunColumns) / (layout.format == Format::kCodes4 ? 2 : 1);
}

// Some rows of a matrix, and the zeroed memory that they go to.
struct Part {
  const MatrixLayout& layout;
  const Weight& weight;
  Index first;
  Index rows;
  std::byte* target;
  Index stride;

  std::byte* row(Index index) const { return target + index * stride; }
};

void pack_floats(const Part& part) {
  const Index columns = part.layout.columns;
  const std::vector<float> values = part.weight.read_rows(part.first, part.rows);
  for (Index r = 0; r < part.rows; ++r) {
    const std::span row = std::span(values).subspan(r * columns, columns);
    if (part.layout.format == Format::kF32) {
      std::ranges::copy(row, reinterpret_cast<float*>(part.row(r)));
    } else {
      std::ranges::transform(row, reinterpret_cast<Bf16*>(part.row(r)), to_bf16);
    }
  }
}

void pack_codes(const Part& part, Grouping grouping) {
  const QuantizedRows stored = part.weight.read_codes(part.first, part.rows);
  const bool is_narrow = part.layout.format == Format::kCodes4;
  for (Index r = 0; r < part.rows; ++r) {
    const std::uint8_t* codes = &stored.codes[r * stored.groups * grouping.group];
    auto* bytes = reinterpret_cast<std::uint8_t*>(part.row(r));
    for (Index c = 0; c < part.layout.columns; ++c) {
      if (is_narrow) {
        bytes[c / 8 * 4 + c % 4] |= codes[c] << (c & 4);
      } else {
        bytes[c] = codes[c] ^ 128;
      }
    }
    auto* factors = reinterpret_cast<float*>(bytes + code_bytes(part.layout));
    for (Index index = r * stored.groups; index < (r + 1) * stored.groups; ++index) {
      const int zero = (grouping.has_zeros ? stored.zeros[index] : grouping.middle()) - (is_narrow ? 0 : 128);
      *factors++ = stored.scales[index];
      *factors++ =
          (stored.offsets.empty() ? 0 : stored.offsets[index]) - stored.scales[index] * static_cast<float>(zero);
    }
  }
}

void pack_blocks(const Part& part) {
  const BlockType& type = blocks_of(part.layout.format);
  const Index count = ceil_div(part.layout.columns, type.shape.columns);
  std::vector<std::byte> blocks(part.rows * count * type.bytes);
  if (part.weight.blocks != nullptr) {
    part.weight.read_blocks(part.first, part.rows, blocks.data());
  } else {
    blocks = quantize_to_blocks(type, part.weight.read_rows(part.first, part.rows), part.layout.columns);
  }
  const Index word_bytes = 4 * type.words();
  for (Index index = 0; index < part.rows * count; ++index) {
    const std::byte* block = &blocks[index * type.bytes];
    std::byte* row = part.row(index / count);
    std::memcpy(row + index % count * word_bytes, block + type.words_at(), word_bytes);
    std::memcpy(row + count * word_bytes + index % count * type.spare_bytes(), block + type.spare_at(),
                type.spare_bytes());
  }
}

void pack(const Part& part) {
  if (!part.layout.is_quantized()) return pack_floats(part);
  const std::optional<Grouping>& grouping = part.weight.grouping;
  grouping&& part.layout.format < Format::kQ8_0 ? pack_codes(part, *grouping) : pack_blocks(part);
}

}  // namespace

MatrixLayout::MatrixLayout(const Weight& weight, Precision precision, bool is_sensitive) : columns(weight.columns) {
  const Index type = weight.blocks != nullptr ? weight.blocks - kBlockTypes.data() : kNativeBlockTypes;
  if (precision > Precision::kInt8) {
    format = precision == Precision::kF32 ? Format::kF32 : Format::kBf16;
  } else if (!weight.grouping) {
    format = precision == Precision::kInt8 ? Format::kQ8_0 : is_sensitive ? Format::kQ5_0 : Format::kQ4_0;
  } else if (type < kNativeBlockTypes) {
    format = static_cast<Format>(static_cast<Index>(Format::kQ8_0) + type);
  } else {
    format = weight.grouping->bits == 4 ? Format::kCodes4 : Format::kCodes8;
    group = weight.grouping->group;
  }
}

Index MatrixLayout::row_bytes() const {
  if (!is_quantized()) return round_up(columns, kRunColumns) * (format == Format::kF32 ? 4 : 2);
  if (format < Format::kQ8_0) return round_up(code_bytes(*this) + 8 * ceil_div(columns, group), 16);
  const BlockType& type = blocks_of(format);
  return round_up(ceil_div(columns, type.shape.columns) * type.bytes, 16);
}

void upload_matrix(Stream& stream, const MatrixLayout& layout, const Weight& weight, const Weight* gated,
                   const Region& target, ThreadPool& pool) {
  const Index stride = layout.row_bytes() * (gated != nullptr ? 2 : 1);
  const Index step = ceil_div(kBytesAtOnce, stride);
  std::vector<std::byte> packed;
  for (Index first = 0; first < weight.rows; first += step) {
    const Index rows = std::min(step, weight.rows - first);
    packed.assign(rows * stride, std::byte{0});
    pool.run(ceil_div(rows, kRowsPerTask), [&](Index task, int /*thread*/) {
      const Index row = task * kRowsPerTask;
      const Index count = std::min(kRowsPerTask, rows - row);
      pack({layout, weight, first + row, count, &packed[row * stride], stride});
      if (gated != nullptr) pack({layout, *gated, first + row, count, &packed[row * stride + stride / 2], stride});
    });
    stream.upload(packed.data(), target.part(first * stride, rows * stride));
  }
}

}  // namespace gloam::vulkan
