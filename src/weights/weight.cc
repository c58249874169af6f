#include "weights/weight.h"

#include <algorithm>

#include "base/error.h"

namespace gloam {

namespace {

// Calls visit(head, first row within it, rows, rows done) for each head that a range of rows touches.
template <class Visit>
void for_each_head(Index first, Index rows, Index head_rows, const Visit& visit) {
  for (Index done = 0, count = 0; done < rows; done += count) {
    const Index within = (first + done) % head_rows;
    count = std::min(head_rows - within, rows - done);
    visit((first + done) / head_rows, within, count, done);
  }
}

Weight part_of_heads(const Weight& whole, Index heads, Index skipped, Index kept) {
  const Index period = whole.rows / heads;
  const auto read = [=](Index first, std::span<float> out) {
    for_each_head(first, std::ssize(out) / whole.columns, kept, [&](Index head, Index within, Index count, Index done) {
      whole.read(head * period + skipped + within, out.subspan(done * whole.columns, count * whole.columns));
    });
  };
  const auto read_codes = [=](Index first, Index rows) {
    QuantizedRows codes;
    for_each_head(first, rows, kept, [&](Index head, Index within, Index count, Index /*done*/) {
      codes.append(whole.read_codes(head * period + skipped + within, count));
    });
    return codes;
  };
  const auto read_blocks = [=](Index first, Index rows, std::byte* out) {
    const Index row_bytes = whole.columns / whole.blocks->shape.columns * whole.blocks->bytes;
    for_each_head(first, rows, kept, [&](Index head, Index within, Index count, Index done) {
      whole.read_blocks(head * period + skipped + within, count, out + done * row_bytes);
    });
  };
  return {fmt::format("{}[{}:{}]", whole.name, skipped, skipped + kept),
          heads * kept,
          whole.columns,
          read,
          whole.grouping,
          read_codes,
          whole.blocks,
          read_blocks};
}

}  // namespace

std::vector<float> Weight::read_rows(Index first, Index count) const {
  std::vector<float> values(count * columns);
  if (count > 0) read(first, values);
  return values;
}

Weight weight_from(const StoredTensor& tensor) {
  const Index rows = tensor.shape.size() > 1 ? tensor.shape[0] : 1;
  const Index columns = tensor.count / rows;
  const Index taps = tensor.shape.size() == 3 ? tensor.shape[2] : 1;
  return {tensor.name, rows, columns, [tensor, columns, taps](Index first, std::span<float> out) {
            tensor.read(first * columns, out);
            if (taps == 1) return;
            const std::vector<float> stored(out.begin(), out.end());
            for (Index row = 0; row < std::ssize(out); row += columns) {
              for (Index i = 0; i < columns; ++i) out[row + i % taps * (columns / taps) + i / taps] = stored[row + i];
            }
          }};
}

Weight weight_from(std::string name, Matrix matrix) {
  const auto shared = std::make_shared<const Matrix>(std::move(matrix));
  return {std::move(name), shared->rows, shared->channels,
          [shared](Index first, std::span<float> out) { std::copy_n(shared->row(first), out.size(), out.begin()); }};
}

Weight weight_from(std::string name, Index rows, Index columns, Grouping grouping,
                   const Weight::CodeReader& read_codes) {
  const auto read = [=](Index first, std::span<float> out) {
    dequantize(read_codes(first, std::ssize(out) / columns), columns, grouping, out);
  };
  return {std::move(name), rows, columns, read, grouping, read_codes};
}

Weight with_rows_replaced(const Weight& table, Index first_row, const Weight& patch) {
  if (patch.columns != table.columns || first_row + patch.rows > table.rows) {
    fail("{} does not fit into {} at row {}", patch.name, table.name, first_row);
  }
  return {table.name + "+" + patch.name, table.rows, table.columns,
          [table, first_row, patch](Index first, std::span<float> out) {
            table.read(first, out);
            const Index begin = std::max(first, first_row);
            const Index end = std::min(first + std::ssize(out) / table.columns, first_row + patch.rows);
            if (begin >= end) return;
            patch.read(begin - first_row, out.subspan((begin - first) * table.columns, (end - begin) * table.columns));
          }};
}

std::pair<Weight, Weight> split_heads(const Weight& weight, Index heads, Index rows) {
  return {part_of_heads(weight, heads, 0, rows), part_of_heads(weight, heads, rows, weight.rows / heads - rows)};
}

Weight transpose_heads(const Weight& weight, Index heads) {
  const Index columns = weight.rows / heads;
  return {weight.name + ".T", heads * weight.columns, columns, [=](Index first, std::span<float> out) {
            for_each_head(first, std::ssize(out) / columns, weight.columns,
                          [&](Index head, Index within, Index count, Index done) {
                            const std::vector<float> block = weight.read_rows(head * columns, columns);
                            for (Index r = 0; r < count; ++r) {
                              for (Index c = 0; c < columns; ++c)
                                out[(done + r) * columns + c] = block[c * weight.columns + within + r];
                            }
                          });
          }};
}

}  // namespace gloam
