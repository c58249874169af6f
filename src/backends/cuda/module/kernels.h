// What the device can be asked to do. Each struct is one kernel's arguments, and its pointers are the device's.
// Where a name is also that of an operation, graph/operations.h defines it.
#pragma once

#include <variant>

#include "base/types.h"
#include "graph/kinds.h"
#include "graph/logits.h"

namespace gloam::cuda {

// One sequence's rows in one row space. All that changes from token to token is here, in the device's memory, so a
// recording stays valid for as long as the counts do.
struct Span {
  int first;  // Among the packed rows.
  int count;
  int held;      // The rows of earlier runs.
  int capacity;  // Of the cache, in rows.
  std::byte* cache;
};

// A value of the graph. One without channels is absent.
struct Tensor {
  std::byte* data = nullptr;
  const Span* spans = nullptr;
  // Unless negative, its rows lie in each sequence's cache, from capacity * kept_at bytes on, and not at `data`.
  Index kept_at = -1;
  int sequences = 0;
  int rows = 0;
  int channels = 0;
  bool is_bf16 = false;
  bool is_vector = false;
};

// LayerNorm or RMSNorm. Without a gain or a scale it leaves a row as it is.
struct Normalizer {
  const float* gain = nullptr;
  const float* bias = nullptr;
  Tensor scale;
  Tensor shift;
  float epsilon = 0;
  bool centred = false;
};

enum class Form : std::uint8_t { kInt4, kInt8, kBf16, kF32 };

// A row is `depth` weights or codes; then an F32 scale for each group; then, perhaps, an F32 offset for each:
//   weight = scale * (code - middle code) + offset
// Four bytes of int4 hold four columns in their low halves, and the next four in their high halves.
struct WeightMatrix {
  const std::byte* data = nullptr;
  Form form = Form::kF32;
  bool has_offsets = false;
  int rows = 0;
  int columns = 0;
  int depth = 0;  // The columns, padded with zeros.
  int group_bits = 0;
  int scales_at = 0;
  int row_bytes = 0;
};

// What becomes of some of a product's sums: rope(activation(sum + bias) * (gate or factor) + addend).
struct Outlet {
  Tensor out;
  Tensor factor;
  Tensor addend;
  Tensor angles;
  int first_row = 0;   // Of the matrix. The rows of a gate follow the outlet's own.
  int first_pair = 0;  // Sums are finished in pairs: a sum and its gate, two that turn together, or two neighbours.
  int head_size = 0;
  Pairing pairing = Pairing::kAdjacent;
  Activation activation = Activation::kNone;
  bool gated = false;
};

inline constexpr int kMostOutlets = 4;

struct Epilogue {
  const float* bias = nullptr;  // For each row of the matrix.
  int heads = 1;
  int pairs = 0;  // Of one head.
  int outlet_count = 0;
  Outlet outlets[kMostOutlets];
};

// Attention takes values of up to the first size, or up to the second if all its sizes are multiples of 8.
inline constexpr int kLargestOddValue = 256;
inline constexpr int kLargestValue = 1024;

struct Summary {
  ScoredToken best;
  float log_sum_exp;
};

namespace kernel {

struct Channels {
  Tensor out, x;
  int first = 0;
};

struct Concatenate {
  Tensor out, a, b;
};

// Fold and Unfold.
struct Reshape {
  Tensor out, x;
};

struct Reflect {
  Tensor out, x;
};

struct ChosenRows {
  Tensor out, x;
};

struct Add {
  Tensor out, a, b;
};

struct Multiply {
  Tensor out, a, b;
};

struct Activate {
  Tensor out, x;
  Activation function;
};

struct Scale {
  Tensor out, x;
  float positive, negative;
};

struct Snake {
  Tensor out, x;
  const float* alpha;
  float epsilon;
};

struct AddPositions {
  Tensor out, x;
  const float* table;
};

struct RotaryAngles {
  Tensor out;
  const float* frequencies;
};

struct Rope {
  Tensor out, x, angles;
  int head_size;
  Pairing pairing;
};

// The rows that each row of a convolution sees, as [head][tap][channel].
struct Windows {
  Tensor out, x;
  int heads, taps, stride, dilation, padding;
};

struct Norm {
  Tensor out, x;
  Normalizer normalizer;
};

struct ResponseNorm {
  Tensor out, x;
  const float* gain;
  const float* bias;
  float epsilon;
  float* lengths;  // Scratch, [sequences, channels].
};

// A norm, a product and its epilogue in one pass over the weights, as they are stored.
struct FewRowsProduct {
  Tensor x;
  Normalizer normalizer;
  WeightMatrix weights;
  Epilogue epilogue;
};

struct Dequantize {
  std::byte* out;  // BF16, [rows, depth].
  WeightMatrix weights;
};

// sums = x · weightsᵀ in cuBLAS, into the channels from `first` on. The weights and x are both BF16, or both F32.
struct ManyRowsProduct {
  Tensor sums, x;
  WeightMatrix weights;
  int heads;
  int first;
};

struct Finish {
  Tensor sums;
  Epilogue epilogue;
};

// Attention and LatentAttention. The keys and values are of one type.
struct Attention {
  Tensor out, queries, keys, values;
  Tensor rotated_queries, rotated_keys;
  Tensor visible, selection;
  int heads, key_heads;
  int most_queries;  // Of one sequence.
  float scale;
  bool causal;
};

// For `rows` rows from `first_row` on.
struct SelectKeys {
  Tensor out, queries, head_weights, keys;
  int first_row, rows;
  int most_keys;
  float* scores;  // Scratch, [rows, most keys].
};

struct Route {
  Tensor out, logits;
  const float* bias;
  bool normalizes;
  float scale;
};

struct EditLogits {
  static constexpr int kMostEdits = 64;
  float* logits;
  int size;
  int edit_count = 0;
  LogitEdit edits[kMostEdits];
};

struct Summarize {
  Summary* out;
  const float* logits;
  int first, end;
};

struct Likeliest {
  ScoredToken* out;
  const float* logits;
  int size, count;
};

struct DrawToken {
  TokenId* out;
  const float* logits;
  int size;
  Draw draw;
};

}  // namespace kernel

using Kernel = std::variant<kernel::Channels, kernel::Concatenate, kernel::Reshape, kernel::Reflect, kernel::ChosenRows,
                            kernel::Add, kernel::Multiply, kernel::Activate, kernel::Scale, kernel::Snake,
                            kernel::AddPositions, kernel::RotaryAngles, kernel::Rope, kernel::Windows, kernel::Norm,
                            kernel::ResponseNorm, kernel::FewRowsProduct, kernel::Dequantize, kernel::ManyRowsProduct,
                            kernel::Finish, kernel::Attention, kernel::SelectKeys, kernel::Route, kernel::EditLogits,
                            kernel::Summarize, kernel::Likeliest, kernel::DrawToken>;

}  // namespace gloam::cuda
