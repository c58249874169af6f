#include "onnx/weight_writer.h"

#include <algorithm>

#include "base/error.h"

namespace gloam::onnx {
namespace {

constexpr Index kChunkElements = Index{1} << 18;
constexpr Index kSlabBytes = Index{256} << 20;  // Of a transposed matrix, held at once.
constexpr Index kTransposedRows = 64;
constexpr Index kInt8Activations = 4;  // MatMulNBits' accuracy_level, without which a CPU has no fast path.
constexpr float kLargestF16 = 65504;

// The operators have zero points, but no other offsets.
bool keeps_codes(const Weight& weight) {
  return weight.grouping && weight.grouping->has_offsets == weight.grouping->has_zeros;
}

// Appends rows of `stride` values as `bytes` bytes each, packed from the low bits.
void pack(std::span<const std::uint8_t> values, Index stride, int bits, Index bytes, std::string& out) {
  for (Index row = 0; row < std::ssize(values); row += stride) {
    for (Index byte = 0; byte < bytes; ++byte) {
      const Index i = byte * 8 / bits;
      out += static_cast<char>(values[row + i] | (bits == 4 && i + 1 < stride ? values[row + i + 1] << 4 : 0));
    }
  }
}

void narrow_weights(const Weight& weight, std::span<const float> values, Type type, void* out) {
  if (type == Type::kF16 && std::ranges::any_of(values, [](float value) { return std::abs(value) > kLargestF16; })) {
    fail("the tensor {} has values too large for f16; choose another --precision", weight.name);
  }
  narrow(values, type, out);
}

// Computes make(first row, rows) for chunks of a weight on all threads, and hands the results to `use` in order.
template <class Make, class Use>
void for_each_chunk(const Weight& weight, ThreadPool& pool, Watcher& watcher, const Make& make, const Use& use) {
  const Index rows = ceil_div(kChunkElements, weight.columns);
  const Index wave = std::min(pool.size(), 64);
  for (Index first = 0; first < weight.rows; first += wave * rows) {
    watcher.poll();
    std::vector<decltype(make(0, 0))> results(std::min(wave, ceil_div(weight.rows - first, rows)));
    pool.run(std::ssize(results), [&](Index task, int /*thread*/) {
      results[task] = make(first + task * rows, std::min(rows, weight.rows - first - task * rows));
    });
    std::ranges::for_each(results, use);
  }
}

}  // namespace

Type float_type(Precision precision) {
  if (precision == Precision::kF16) return Type::kF16;
  return precision == Precision::kBf16 ? Type::kBf16 : Type::kF32;
}

Name WeightWriter::convolution_kernel(const Weight& weight, Index taps) {
  const Index channels = weight.columns / taps;
  Weight by_channel = weight;
  by_channel.read = [&](Index first, std::span<float> out) {
    std::vector<float> by_tap(out.size());
    weight.read(first, by_tap);
    for (Index row = 0; row < std::ssize(out); row += weight.columns) {
      for (Index i = 0; i < weight.columns; ++i) out[row + i % channels * taps + i / channels] = by_tap[row + i];
    }
  };
  return write_rows(by_channel, type_, {weight.rows, channels, taps});
}

WeightWriter::Stored WeightWriter::form_of(const Weight& weight, Precision precision) const {
  if (keeps_codes(weight)) return {Type::kU8, weight.grouping};
  if (precision > Precision::kInt8) return {float_type(precision)};
  Grouping grouping = default_grouping(precision == Precision::kInt4 ? 4 : 8, weight.columns);
  grouping.has_offsets = grouping.has_zeros = asymmetric_;
  return {Type::kU8, grouping};
}

Name WeightWriter::look_up(const Weight& table, Precision precision, const Name& ids) {
  Stored stored = form_of(table, precision);
  if (!stored.grouping) {
    stored.values = write_rows(table, stored.type, {table.rows, table.columns});
    shareable_tables_.emplace(table.name, stored);
    return in_own_type(builder_.op("Gather", {stored.values, ids}), stored.type);
  }
  const Grouping grouping = *stored.grouping;
  if (table.columns * grouping.bits % 8 != 0)
    fail("the rows of {} do not fill whole bytes; choose another --embedding-precision", table.name);
  const std::vector<Index> shape = {table.rows, table.columns * grouping.bits / 8};
  std::vector<Name> inputs;
  if (!grouping.has_offsets && table.columns % grouping.group == 0) {
    // In the shape that a product needs.
    write_codes(table, grouping, {table.rows, table.columns / grouping.group, grouping.group * grouping.bits / 8},
                stored);
    shareable_tables_.emplace(table.name, stored);
    inputs = {builder_.op("Reshape", {stored.values, builder_.integers(shape)}), ids, stored.scales};
  } else {
    write_codes(table, grouping, shape, stored);
    inputs = {stored.values, ids, stored.scales};
    if (grouping.has_offsets) inputs.push_back(stored.zeros);
  }
  return builder_.op(
      "com.microsoft.GatherBlockQuantized", inputs,
      {{"bits", grouping.bits}, {"block_size", grouping.group}, {"gather_axis", 0}, {"quantize_axis", 1}});
}

Name WeightWriter::multiply(const Name& x, const Weight& weight, Precision precision) {
  Stored stored = form_of(weight, precision);
  const auto table = shareable_tables_.find(weight.name);
  const bool shared = table != shareable_tables_.end() && table->second.type == stored.type &&
                      table->second.grouping == stored.grouping;
  if (shared) stored = table->second;
  if (!stored.grouping) {
    const Name transposed = shared ? builder_.op("Transpose", {stored.values}) : write_transposed(weight, stored.type);
    return builder_.op("MatMul", {x, in_own_type(transposed, stored.type)});
  }
  const Grouping grouping = *stored.grouping;
  if (!shared) {
    write_codes(weight, grouping,
                {weight.rows, ceil_div(weight.columns, grouping.group), grouping.group * grouping.bits / 8}, stored);
  }
  std::vector<Name> inputs = {x, stored.values, stored.scales};
  if (grouping.has_offsets) inputs.push_back(stored.zeros);
  return builder_.op("com.microsoft.MatMulNBits", inputs,
                     {{"K", weight.columns},
                      {"N", weight.rows},
                      {"bits", grouping.bits},
                      {"block_size", grouping.group},
                      {"accuracy_level", exact_ ? 0 : kInt8Activations}});
}

Name WeightWriter::write_rows(const Weight& weight, Type type, const std::vector<Index>& shape) {
  Name name = builder_.begin_weight(weight.name, type, shape);
  const auto convert = [&](Index first, Index rows) {
    std::string bytes(rows * weight.columns * float_bytes(type), '\0');
    narrow_weights(weight, weight.read_rows(first, rows), type, bytes.data());
    return bytes;
  };
  for_each_chunk(weight, pool_, watcher_, convert, [&](const std::string& bytes) { builder_.append(bytes); });
  return name;
}

Name WeightWriter::write_transposed(const Weight& weight, Type type) {
  Name name = builder_.begin_weight(weight.name, type, {weight.columns, weight.rows});
  const Index size = float_bytes(type);
  const Index slab_columns = ceil_div(kSlabBytes, weight.rows * size);
  for (Index first_column = 0; first_column < weight.columns; first_column += slab_columns) {
    watcher_.poll();
    const Index columns = std::min(slab_columns, weight.columns - first_column);
    std::string slab(columns * weight.rows * size, '\0');
    pool_.run(ceil_div(weight.rows, kTransposedRows), [&](Index task, int /*thread*/) {
      const Index first = task * kTransposedRows;
      std::vector<float> column(std::min(kTransposedRows, weight.rows - first));
      const std::vector<float> rows = weight.read_rows(first, std::ssize(column));
      for (Index c = 0; c < columns; ++c) {
        for (Index r = 0; r < std::ssize(column); ++r) column[r] = rows[r * weight.columns + first_column + c];
        narrow_weights(weight, column, type, &slab[(c * weight.rows + first) * size]);
      }
    });
    builder_.append(slab);
  }
  return name;
}

void WeightWriter::write_codes(const Weight& weight, Grouping grouping, const std::vector<Index>& shape,
                               Stored& stored) {
  const Index groups = ceil_div(weight.columns, grouping.group);
  const Index row_bytes = shape.size() == 2 ? shape[1] : shape[1] * shape[2];
  const Index zero_bytes = ceil_div(groups * grouping.bits, 8);
  Matrix scales(0, groups);
  std::string zeros;
  stored.values = builder_.begin_weight(weight.name + "_codes", Type::kU8, shape);
  const auto read_codes = [&](Index first, Index rows) {
    return keeps_codes(weight) ? weight.read_codes(first, rows)
                               : quantize(weight.read_rows(first, rows), weight.columns, grouping);
  };
  for_each_chunk(weight, pool_, watcher_, read_codes, [&](const QuantizedRows& chunk) {
    std::string codes;
    pack(chunk.codes, groups * grouping.group, grouping.bits, row_bytes, codes);
    builder_.append(codes);
    pack(chunk.zeros, groups, grouping.bits, zero_bytes, zeros);
    scales.values.insert(scales.values.end(), chunk.scales.begin(), chunk.scales.end());
  });
  scales.rows = weight.rows;
  stored.scales = write_rows(weight_from(weight.name + "_scales", std::move(scales)), type_, {weight.rows, groups});
  if (!grouping.has_offsets) return;
  stored.zeros = builder_.begin_weight(weight.name + "_zeros", Type::kU8, {weight.rows, zero_bytes});
  builder_.append(zeros);
}

}  // namespace gloam::onnx
