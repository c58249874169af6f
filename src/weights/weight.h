// A model's parameter, as a matrix that is read when a back end wants it.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "weights/block_types.h"
#include "weights/stored_tensor.h"

namespace gloam {

// A vector is one row. A default-constructed weight is absent, as an optional bias may be.
struct Weight {
  // Fills whole rows, from row `first` on. Any number of threads may call it at once.
  using Reader = std::function<void(Index first, std::span<float> out)>;

  // The same rows of a matrix that is stored as codes.
  using CodeReader = std::function<QuantizedRows(Index first, Index rows)>;

  std::string name;
  Index rows = 0;
  Index columns = 0;
  Reader read;
  std::optional<Grouping> grouping;  // Set, with `read_codes`, for a matrix that arrived quantized.
  CodeReader read_codes;
  const BlockType* blocks = nullptr;  // Set, with `read_blocks`, if those codes lie in GGUF's blocks.
  std::function<void(Index first, Index rows, std::byte* out)> read_blocks;

  explicit operator bool() const { return rows > 0; }
  std::vector<float> read_rows(Index first, Index count) const;
  std::vector<float> read_all() const { return read_rows(0, rows); }
};

// A tensor of shape [columns] or [rows, columns]; or a convolution's [rows, channels, taps], whose columns are put
// in time-major order, [taps, channels], to match the rows that it slides over.
Weight weight_from(const StoredTensor& tensor);

Weight weight_from(std::string name, Matrix matrix);
Weight weight_from(std::string name, Index rows, Index columns, Grouping grouping,
                   const Weight::CodeReader& read_codes);

// `table`, with the rows of `patch` in place of its own from `first_row` on.
Weight with_rows_replaced(const Weight& table, Index first_row, const Weight& patch);

// The first `rows` rows of each head, and the rest of each head.
std::pair<Weight, Weight> split_heads(const Weight& weight, Index heads, Index rows);

// Each head's block of rows, transposed.
Weight transpose_heads(const Weight& weight, Index heads);

}  // namespace gloam
