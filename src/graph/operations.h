// The operations that a graph can hold. Each comment gives the inputs, in order, and the result.
#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "base/element.h"
#include "weights/weight.h"

namespace gloam {

enum class Activation : std::uint8_t { kNone, kGelu, kGeluTanh, kSilu, kRelu };

// Which two channels of a head a rotation mixes: k with k + pairs, or 2k with 2k + 1.
enum class Pairing : std::uint8_t { kHalves, kAdjacent };

enum class KeyCache : std::uint8_t {
  kNone,       // Every row sees every row of this run.
  kCausal,     // Keys are appended run by run, and a row sees those up to its own position.
  kWriteOnce,  // Keys come from another row space in the first run, and every later row sees them all.
};

namespace op {

// (ids) -> the table's row for each id.
struct Embed {
  Weight table;
};

// (x, ids, rows) -> x, except that a sequence's k-th placeholder takes its k-th row of `rows`.
struct Splice {
  TokenId placeholder;
};

// (x) -> x plus the table's row for each row's position.
struct AddPositions {
  Weight table;
};

// (x) -> x · weightᵀ + bias. Neither the weights nor x are held at less than `least_precision`.
struct Linear {
  Weight weight;
  Weight bias;
  Precision least_precision = Precision::kInt4;
};

// (x) -> a linear map of each window of `taps` rows, centred on every `stride`-th row and padded with zeros.
struct Conv {
  Linear linear;
  Index taps;
  Index stride;
};

// (x) -> LayerNorm if `centred`, else RMSNorm.
struct Norm {
  Weight gain;
  Weight bias;
  float epsilon;
  bool centred;
};

// (x) -> for each row of x, the cosines and then the sines of its position times each frequency.
struct RotaryAngles {
  std::vector<float> frequencies;
};

// (x, angles) -> x with the leading channels of each head rotated.
struct Rope {
  Index head_size;
  Pairing pairing;
};

// (queries, keys, values) -> softmax(q · kᵀ / sqrt(head_size)) · v, where several query heads may share a key head.
struct Attention {
  Index head_size;
  KeyCache cache;
};

// (x) -> f(x).
struct Activate {
  Activation function;
};

// (a, b) -> a + b.
struct Add {};

// (a, b) -> a * b, element by element.
struct Multiply {};

// (x) -> each `factor` consecutive rows side by side, earliest first. Rows left over are dropped.
struct Fold {
  Index factor;
};

// (x) -> the last rows of each sequence, as many as the caller asks for.
struct ChosenRows {};

}  // namespace op

using Operation =
    std::variant<op::Embed, op::Splice, op::AddPositions, op::Linear, op::Conv, op::Norm, op::RotaryAngles, op::Rope,
                 op::Attention, op::Activate, op::Add, op::Multiply, op::Fold, op::ChosenRows>;

}  // namespace gloam
