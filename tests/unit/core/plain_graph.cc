#include "core/plain_graph.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/plain.h"

namespace gloam::plain {
namespace {

float at(const Matrix& matrix, Index row, Index channel) { return matrix.row(row)[channel]; }
Matrix matrix_of(const Weight& weight) { return {weight.read_all(), weight.columns}; }
std::vector<float> values_or(const Weight& weight, Index count, float usual) {
  return weight ? weight.read_all() : std::vector(count, usual);
}

// One of the equal shares of a row.
std::span<const float> head(const Matrix& matrix, Index row, Index index, Index size) {
  return {matrix.row(row) + index * size, static_cast<std::size_t>(size)};
}
std::span<const float> whole(const Matrix& matrix, Index row) { return head(matrix, row, 0, matrix.channels); }

// The indices of the best scores, best first, and the lower on a tie.
std::vector<Index> best(const Row& scores, Index count) {
  std::vector<Index> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](Index index) { return scores[index]; });
  order.resize(std::min(count, std::ssize(order)));
  return order;
}

// One node. Each call operator is one operation.
struct Twin {
  std::vector<const Matrix*> inputs;
  Index rows;
  Index channels;

  const Matrix& in(std::size_t index = 0) const { return *inputs.at(index); }

  template <class Element>
  Matrix each(const Element& element) const {
    Matrix out(rows, channels);
    for (Index i = 0; i < rows * channels; ++i) out.values[i] = static_cast<float>(element(i / channels, i % channels));
    return out;
  }

  // part(row, head) gives one head's share of a row.
  template <class Part>
  Matrix each_head(Index size, const Part& part) const {
    Matrix out(rows, channels);
    for (Index i = 0; i < rows * channels; i += size)
      std::ranges::copy(part(i / channels, i % channels / size), &out.values[i]);
    return out;
  }

  Matrix operator()(const op::Embed& embed) const {
    const Matrix table = matrix_of(embed.table);
    return each([&](Index r, Index c) { return at(table, static_cast<Index>(at(in(), r, 0)), c); });
  }

  Matrix operator()(const op::Splice& splice) const {
    const auto placeholder = static_cast<float>(splice.placeholder);
    return each([&](Index r, Index c) {
      return at(in(1), r, 0) != placeholder ? at(in(), r, c)
                                            : at(in(2), std::count(in(1).row(0), in(1).row(r), placeholder), c);
    });
  }

  Matrix operator()(const op::AddPositions& positions) const {
    const Matrix table = matrix_of(positions.table);
    return each([&](Index r, Index c) { return at(in(), r, c) + at(table, r, c); });
  }

  Matrix operator()(const op::Linear& linear) const { return (*this)(op::Conv{linear, /*taps=*/1}); }

  Matrix operator()(const op::Conv& conv) const {
    const Matrix weight = matrix_of(conv.linear.weight);
    const std::vector<float> bias = values_or(conv.linear.bias, channels, 0);
    const Index width = in().channels / conv.linear.heads;
    return each([&](Index r, Index c) {
      double sum = bias[c];
      for (Index tap = 0; tap < conv.taps; ++tap) {
        const Index source = r * conv.stride + tap * conv.dilation - conv.padding;
        if (source < 0 || source >= in().rows) continue;
        sum += dot(head(in(), source, c / (channels / conv.linear.heads), width), head(weight, c, tap, width));
      }
      return sum;
    });
  }

  Matrix operator()(const op::Norm& norm) const {
    std::vector<float> gain = values_or(norm.gain, channels, 1);
    std::vector<float> bias = values_or(norm.bias, channels, 0);
    if (inputs.size() > 1) {
      std::ranges::transform(in(1).values, gain.begin(), [](float scale) { return 1 + scale; });
      bias = in(2).values;
    }
    const Index size = std::ssize(gain);
    return each([&](Index r, Index c) {
      return normalize(head(in(), r, c / size, size), gain, norm.epsilon, norm.centred)[c % size] + bias[c % size];
    });
  }

  Matrix operator()(const op::ResponseNorm& norm) const {
    Row lengths(channels);
    for (Index i = 0; i < rows * channels; ++i)
      lengths[i % channels] = std::hypot(lengths[i % channels], in().values[i]);
    const double mean = std::accumulate(lengths.begin(), lengths.end(), 0.0) / static_cast<double>(channels);
    const std::vector<float> gain = norm.gain.read_all();
    const std::vector<float> bias = norm.bias.read_all();
    return each([&](Index r, Index c) {
      return at(in(), r, c) * (1 + gain[c] * lengths[c] / (mean + norm.epsilon)) + bias[c];
    });
  }

  Matrix operator()(const op::RotaryAngles& angles) const {
    return each([&](Index r, Index c) {
      const double angle = static_cast<double>(r) * angles.frequencies[c % (channels / 2)];
      return angles.magnitude * (c < channels / 2 ? std::cos(angle) : std::sin(angle));
    });
  }

  Matrix operator()(const op::Rope& rope) const {
    return each_head(rope.head_size, [&](Index r, Index h) {
      return rotate(head(in(), r, h, rope.head_size), whole(in(1), r), rope.pairing);
    });
  }

  Matrix operator()(const op::Attention& attention) const {
    const Index size = attention.head_size;
    const auto one_head = [&](const Matrix& all, Index h) {
      return Twin{{&all}, all.rows, size}(op::Channels{h / (channels / all.channels) * size});
    };
    return each_head(size, [&](Index r, Index h) {
      const Index visible = inputs.size() > 3                       ? static_cast<Index>(at(in(3), r, 0))
                            : attention.cache == CacheMode::kCausal ? r + 1
                                                                    : in(1).rows;
      return attend(head(in(), r, h, size), one_head(in(1), h), one_head(in(2), h), visible);
    });
  }

  Matrix operator()(const op::SelectKeys& select) const {
    return each_head(channels, [&](Index r, Index /*head*/) {
      Row scores(r + 1);
      for (Index key = 0; key <= r; ++key) {
        for (Index h = 0; h < in(1).channels; ++h)
          scores[key] += at(in(1), r, h) * std::max(dot(head(in(), r, h, in(2).channels), whole(in(2), key)), 0.0);
      }
      const std::vector<Index> keys = best(scores, select.count);
      Row selection(keys.begin(), keys.end());
      selection.resize(channels, -1);  // Attention does not read the threshold.
      return selection;
    });
  }

  Matrix operator()(const op::LatentAttention& attention) const {
    const Index size = in(2).channels;
    return each_head(size, [&](Index r, Index h) {
      Row mixed(size);
      double total = 0;
      for (Index key = 0; key <= r; ++key) {
        if (inputs.size() > 4 && std::count(in(4).row(r), in(4).row(r + 1) - 1, key) == 0) continue;
        const double weight = std::exp(attention.scale * (dot(head(in(), r, h, size), whole(in(2), key)) +
                                                          dot(head(in(1), r, h, in(3).channels), whole(in(3), key))));
        total += weight;
        for (Index c = 0; c < size; ++c) mixed[c] += weight * at(in(2), key, c);
      }
      for (double& value : mixed) value /= total;
      return mixed;
    });
  }

  Matrix operator()(const op::Router& router) const {
    const std::vector<float> bias = values_or(router.bias, in().channels, 0);
    return each_head(channels, [&](Index r, Index /*head*/) {
      const auto power = [&](Index expert) { return std::exp(double{at(in(), r, expert)}); };
      double powers = 0;
      for (Index expert = 0; expert < in().channels; ++expert) powers += power(expert);
      const auto weight = [&](Index expert) { return power(expert) / (router.bias ? 1 + power(expert) : powers); };
      Row scores;
      for (Index expert = 0; expert < in().channels; ++expert) scores.push_back(weight(expert) + bias[expert]);
      const std::vector<Index> chosen = best(scores, router.count);
      double total = 0;
      for (const Index expert : chosen) total += weight(expert);
      Row routes(chosen.begin(), chosen.end());
      for (const Index expert : chosen)
        routes.push_back(router.scale * weight(expert) / (router.normalizes ? total : 1));
      return routes;
    });
  }

  Matrix operator()(const op::Experts& experts) const {
    const Index count = in(1).channels / 2;
    return each_head(channels, [&](Index r, Index /*head*/) {
      Row sum(channels);
      for (Index k = 0; k < count; ++k) {
        const Expert& expert = experts.experts->at(static_cast<Index>(at(in(1), r, k)));
        const Matrix gate = matrix_of(weight_from(expert[0]));
        const Matrix up = matrix_of(weight_from(expert[1]));
        const Matrix down = matrix_of(weight_from(expert[2]));
        for (Index i = 0; i < gate.rows; ++i) {
          const double inner =
              activate(experts.activation, dot(whole(in(), r), whole(gate, i))) * dot(whole(in(), r), whole(up, i));
          for (Index c = 0; c < channels; ++c) sum[c] += at(in(1), r, count + k) * inner * at(down, c, i);
        }
      }
      return sum;
    });
  }

  Matrix operator()(op::Concatenate /*unused*/) const {
    return each([&](Index r, Index c) { return c < in().channels ? at(in(), r, c) : at(in(1), r, c - in().channels); });
  }

  Matrix operator()(op::Activate operation) const {
    return each([&](Index r, Index c) { return activate(operation.function, at(in(), r, c)); });
  }

  Matrix operator()(op::Scale scale) const {
    return each(
        [&](Index r, Index c) { return at(in(), r, c) * (at(in(), r, c) > 0 ? scale.positive : scale.negative); });
  }

  Matrix operator()(const op::Snake& snake) const {
    const std::vector<float> alpha = snake.alpha.read_all();
    return each([&](Index r, Index c) {
      const double x = at(in(), r, c);
      return x + std::pow(std::sin(alpha[c] * x), 2) / (alpha[c] + op::Snake::kEpsilon);
    });
  }

  Matrix operator()(op::Channels part) const {
    return each([&](Index r, Index c) { return at(in(), r, part.first + c); });
  }

  Matrix operator()(op::Add /*unused*/) const {
    return each([&](Index r, Index c) { return at(in(), r, c) + at(in(1), r, c); });
  }

  Matrix operator()(op::Multiply /*unused*/) const {
    return each([&](Index r, Index c) { return at(in(), r, c) * at(in(1), r % in(1).rows, c); });
  }

  Matrix operator()(op::Fold /*unused*/) const { return {std::span(in().values).first(rows * channels), channels}; }
  Matrix operator()(op::Unfold /*unused*/) const { return {in().values, channels}; }

  Matrix operator()(op::Reflect /*unused*/) const {
    return each([&](Index r, Index c) { return at(in(), std::abs(r - 1), c); });
  }

  Matrix operator()(op::ChosenRows /*unused*/) const {
    return {std::span(in().values).last(rows * channels), channels};
  }
};

}  // namespace

Matrix evaluate(const Graph& graph, const std::vector<Matrix>& inputs, Index chosen_rows) {
  std::vector<Matrix> values(graph.values().size());
  std::vector<Index> rows(graph.spaces().size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    values[graph.inputs()[i]] = inputs[i];
    rows[graph.values()[graph.inputs()[i]].space] = inputs[i].rows;
  }
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const RowSpace& space = graph.spaces()[i];
    if (space.kind == RowSpace::Kind::kDerived) rows[i] = space.derived_rows(rows[space.parent]);
    if (space.kind == RowSpace::Kind::kChosen) rows[i] = chosen_rows;
  }
  for (const Node& node : graph.nodes()) {
    const ValueInfo& result = graph.values()[node.output];
    Twin twin{{}, rows[result.space], result.channels};
    for (const int input : node.inputs) {
      if (input >= 0) twin.inputs.push_back(&values[input]);
    }
    values[node.output] = std::visit(twin, node.operation);
  }
  return values[graph.outputs()[0]];
}

}  // namespace gloam::plain
