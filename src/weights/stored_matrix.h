// A matrix in one of the forms that checkpoints keep them in, and the plain way to read each.
#pragma once

#include <optional>

#include "weights/quantize.h"
#include "weights/stored_tensor.h"
#include "weights/weight.h"

namespace gloam {

// FP8 has a scale for each row, or for each square of this many rows and columns.
inline constexpr Index kFp8Block = 128;

// So many columns take so many bytes.
struct Block {
  Index columns;
  Index bytes;
};

Block block_of(Element element);

struct Encoding {
  Element element = Element::kF32;
  Index columns = 0;
  // For the forms whose scales lie apart: the columns and rows that share one, and its type.
  Index scale_columns = 0;
  Index scale_rows = 1;
  Element scale_element = Element::kF32;

  Index row_bytes() const { return ceil_div(columns, block_of(element).columns) * block_of(element).bytes; }
  Index scales_per_row() const { return scale_columns == 0 ? 0 : ceil_div(columns, scale_columns); }
  Index scale_offset(Index row) const { return row / scale_rows * scales_per_row() * block_of(scale_element).bytes; }
  float scale_at(const std::byte* scales, Index row, Index column) const;
  // How its values are held as codes without loss. Nothing for floats.
  std::optional<Grouping> grouping() const;
};

// A matrix in memory, as it was stored. Neither pointer need be aligned.
struct MatrixBytes {
  const std::byte* data = nullptr;
  const std::byte* scales = nullptr;
};

// Each reads rows from `first` on.
void decode_floats(const Encoding& encoding, MatrixBytes matrix, Index first, std::span<float> out);
QuantizedRows decode_codes(const Encoding& encoding, MatrixBytes matrix, Index first, Index rows);

struct FileExtent {
  std::shared_ptr<const StoredFile> file;
  Index offset = 0;
  Index size = 0;
};

struct StoredMatrix {
  std::string name;
  Encoding encoding;
  Index rows = 0;
  FileExtent data;
  FileExtent scales;
};

Weight weight_from(const StoredMatrix& matrix);

}  // namespace gloam
