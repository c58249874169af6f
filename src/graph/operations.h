// The operations that a graph can hold. Each comment gives the inputs, in order, and the result.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <variant>
#include <vector>

#include "base/element.h"
#include "weights/stored_matrix.h"

namespace gloam {

enum class Activation : std::uint8_t { kNone, kGelu, kGeluTanh, kSilu, kRelu, kElu, kMish, kTanh };

// Which two channels of a head a rotation mixes: k with k + pairs, or 2k with 2k + 1.
enum class Pairing : std::uint8_t { kHalves, kAdjacent };

enum class CacheMode : std::uint8_t {
  kNone,       // Every row sees every row of this run.
  kCausal,     // Keys are appended run by run, and a row sees those up to its own position.
  kWriteOnce,  // Keys come from another row space in the first run, and every later row sees them all.
};

// A gated feed-forward network that stays on disk until it is needed: gate, up and down.
using Expert = std::array<StoredMatrix, 3>;
using ExpertSet = std::vector<Expert>;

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

// (x) -> the matmul x · weightᵀ + bias. Neither the weights nor x are held at less than `least_precision`.
struct Linear {
  Weight weight;
  Weight bias;
  Precision least_precision = Precision::kInt4;
  bool fine_inputs = false;   // x keeps some 16 bits even if the weights are integers.
  Index heads = 1;            // Each takes its share of x's channels, and of the weight's rows.
  bool is_sensitive = false;  // A fifth bit does the most good here, if a back end can give one at int4.
};

// (x) -> a linear map of each window of rows, with x padded by zeros at both ends. Its heads are PyTorch's groups.
struct Conv {
  Linear linear;
  Index taps;
  Index stride = 1;
  Index dilation = 1;
  Index padding = dilation * (taps / 2);
};

// (x[, scale, shift]) -> LayerNorm if `centred`, else RMSNorm. With the two vectors, the gain is 1 + scale and the bias
// is shift. A gain that is shorter than a row serves each head of that size, and they are normalised apart.
struct Norm {
  Weight gain;
  Weight bias;
  float epsilon;
  bool centred;
};

// (x) -> x + gain · x · g / (mean(g) + epsilon) + bias, where g is each channel's length over the whole sequence.
struct ResponseNorm {
  Weight gain;
  Weight bias;
  float epsilon;
};

// (x) -> for each row of x, the cosines and then the sines of its position times each frequency.
struct RotaryAngles {
  std::vector<float> frequencies;
  float magnitude = 1;  // They are all multiplied by it.

  void write(Index position, std::span<float> row) const {
    for (std::size_t k = 0; k < frequencies.size(); ++k) {
      row[k] = magnitude * std::cos(static_cast<float>(position) * frequencies[k]);
      row[frequencies.size() + k] = magnitude * std::sin(static_cast<float>(position) * frequencies[k]);
    }
  }
};

// RoPE: (x, angles) -> x with the leading channels of each head rotated.
struct Rope {
  Index head_size;
  Pairing pairing;
};

// (queries, keys, values[, visible]) -> softmax(q · kᵀ / sqrt(head_size)) · v, where several query heads may share a
// key head. Without a cache, `visible` may say how many of the first keys each row sees.
struct Attention {
  Index head_size;
  CacheMode cache;
};

// (queries, head weights, keys) -> the positions of the `count` cached keys that score best, and then the lowest of
// their scores. A key's score is the sum over heads of weight · relu(q · k), over sqrt(heads · head size). Ties go to
// the lower position. A row that sees no more than `count` keys takes them all, with -1 for the rest and a threshold of
// minus infinity. Positions are floats, which are exact up to the longest context.
struct SelectKeys {
  Index count;
  bool shared_between_drafts;  // A row that continues a draft takes the selection of the row before.
};

// MLA: (latent queries, rotated queries, latents, rotated keys[, selection]) -> for each head, the softmax of
// scale · (q · latent + q' · key) applied to the latents, which all heads share. A row sees its selection, or else
// every key up to its own. The rows with queries may be just the chosen ones.
struct LatentAttention {
  float scale;
};

// An MoE's router: (logits) -> the ids of the `count` experts with the highest sigmoid(logit) + bias, best first and
// the lower id on a tie; then their weights, which leave the bias out. Without a bias, a softmax takes the sigmoid's
// place.
struct Router {
  Weight bias;
  Index count;
  bool normalizes;
  float scale;
};

// (x, routes[, guessed routes of the next layer]) -> the weighted sum of the routed experts, in the order of their ids.
struct Experts {
  static constexpr std::size_t kGuessInput = 2;

  std::shared_ptr<const ExpertSet> experts;
  Activation activation;
  std::shared_ptr<const ExpertSet> next;
  bool next_takes_chosen_rows = false;  // Only those that the caller chooses will reach it.
};

// (a, b) -> the channels of a, then those of b.
struct Concatenate {};

// (x) -> f(x).
struct Activate {
  Activation function;
};

// (x) -> x times `positive` where it is positive, and times `negative` elsewhere: a plain factor, or a leaky ReLU.
struct Scale {
  float positive;
  float negative;
};

// (x) -> x + sin²(alpha · x) / alpha, with an alpha for each channel.
struct Snake {
  static constexpr float kEpsilon = 1e-9F;  // Added to the divisor.
  Weight alpha;
};

// (x) -> as many channels as the result has, from `first` on.
struct Channels {
  Index first;
};

// (a, b) -> a + b.
struct Add {};

// (a, b) -> a * b, element by element. b may be a vector.
struct Multiply {};

// (x) -> each `factor` consecutive rows side by side, earliest first. Rows left over are dropped.
struct Fold {
  Index factor;
};

// (x) -> each row cut into `factor` rows.
struct Unfold {
  Index factor;
};

// (x) -> the second row of x, and then all its rows: a reflection at the start.
struct Reflect {};

// (x) -> the last rows of each sequence, as many as the caller asks for.
struct ChosenRows {};

}  // namespace op

using Operation =
    std::variant<op::Embed, op::Splice, op::AddPositions, op::Linear, op::Conv, op::Norm, op::RotaryAngles, op::Rope,
                 op::Attention, op::SelectKeys, op::LatentAttention, op::Router, op::Experts, op::Concatenate,
                 op::Activate, op::Add, op::Multiply, op::Fold, op::ChosenRows, op::ResponseNorm, op::Scale, op::Snake,
                 op::Channels, op::Unfold, op::Reflect>;

}  // namespace gloam
