#include "backends/vulkan/row_steps.h"

#include <cmath>

#include "base/error.h"

namespace gloam::vulkan {
namespace {

enum class NormKind : std::uint8_t { kLearnt, kModulated, kResponse };

// Each call operator makes the step of one operation.
struct RowSteps {
  const Graph& graph;
  const Node& node;
  Stream& stream;

  Region held(const Weight& weight) const { return stream.constant(weight.read_all()); }

  Step elementwise(const ElementSettings& settings) const {
    return [&node = node, settings](Frame& frame) { frame.stream().dispatch(element_launch(frame, node, settings)); };
  }

  // A step that calls body(stream, input, output) with the rows of each sequence.
  template <class Body>
  Step copying(Body body) const {
    return [x = node.inputs[0], y = node.output, body](Frame& frame) {
      for (Index sequence = 0; sequence < frame.sequences(); ++sequence) {
        const auto own = [&](int value) {
          return frame.of(value, frame.first_row(value, sequence), frame.rows(value, sequence));
        };
        body(frame.stream(), own(x), own(y));
      }
    };
  }

  // Rows come straight from the checkpoint, so a table costs the device no memory and loses no precision.
  Step operator()(const op::Embed& embed) const {
    return [&embed, ids = node.inputs[0], y = node.output](Frame& frame) {
      frame.make_on_host(y, [&](Index row, std::span<float> out) {
        const Index sequence = frame.sequence_of(y, row);
        embed.table.read(frame.ids(ids, sequence)[row - frame.first_row(y, sequence)], out);
      });
    };
  }

  // A GPU's sine is too coarse for the angles of a long context.
  Step operator()(const op::RotaryAngles& angles) const {
    return [&angles, y = node.output](Frame& frame) {
      frame.make_on_host(y, [&](Index row, std::span<float> out) { angles.write(frame.position(y, row), out); });
    };
  }

  Step operator()(const op::Splice& splice) const {
    return [&splice, &node = node](Frame& frame) {
      for (Index sequence = 0; sequence < frame.sequences(); ++sequence) {
        const std::span<const TokenId> ids = frame.ids(node.inputs[1], sequence);
        Index next = frame.first_row(node.inputs[2], sequence);
        for (auto begin = ids.begin(), end = begin; begin != ids.end(); begin = end) {
          const bool is_spliced = *begin == splice.placeholder;
          end = std::find_if(begin, ids.end(), [&](TokenId id) { return (id == splice.placeholder) != is_spliced; });
          const Index row = frame.first_row(node.output, sequence) + (begin - ids.begin());
          const Index count = end - begin;
          frame.stream().copy(frame.of(node.inputs[is_spliced ? 2 : 0], is_spliced ? next : row, count),
                              frame.of(node.output, row, count));
          if (is_spliced) next += count;
        }
      }
    };
  }

  Step operator()(const op::Norm& norm) const {
    const bool is_modulated = node.inputs.size() > 1;
    return [&norm, &node = node, is_modulated, gain = held(norm.gain), bias = held(norm.bias)](Frame& frame) {
      const int x = node.inputs[0];
      const Index size = is_modulated ? frame.channels(x) : norm.gain.columns;
      frame.stream().dispatch({.kernel = {Shader::kNorm, {is_modulated ? NormKind::kModulated : NormKind::kLearnt}},
                               .inputs = {frame.layout(), frame.of(x), frame.of(is_modulated ? node.inputs[1] : -1),
                                          frame.of(is_modulated ? node.inputs[2] : -1)},
                               .output = frame.of(node.output),
                               .constants = {size, low_half(gain), high_half(gain), low_half(bias), high_half(bias),
                                             frame.space(x), bias.bytes > 0, norm.centred, norm.epsilon},
                               .groups = frame.rows(x) * frame.channels(x) / size,
                               .bytes_by_address = gain.bytes + bias.bytes});
    };
  }

  Step operator()(const op::ResponseNorm& norm) const {
    return [&norm, &node = node, gain = held(norm.gain), bias = held(norm.bias)](Frame& frame) {
      const int x = node.inputs[0];
      Launch lengths = element_launch(frame, node, {Elementwise::kChannelLengths});
      lengths.output = frame.scratch(0, 4 * frame.sequences() * frame.channels(x));
      lengths.constants[0] = frame.sequences();
      lengths.groups = ceil_div(frame.sequences() * frame.channels(x), kThreads);
      frame.stream().dispatch(lengths);
      frame.stream().dispatch({.kernel = {Shader::kNorm, {NormKind::kResponse}},
                               .inputs = {frame.layout(), frame.of(x), lengths.output},
                               .output = frame.of(node.output),
                               .constants = {frame.channels(x), low_half(gain), high_half(gain), low_half(bias),
                                             high_half(bias), frame.space(x), true, false, norm.epsilon},
                               .groups = frame.rows(x),
                               .bytes_by_address = gain.bytes + bias.bytes});
    };
  }

  Step operator()(const op::Router& router) const {
    if (router.count > kThreads) fail("a GPU can route a token to at most {} experts, not {}", kThreads, router.count);
    return [&router, x = node.inputs[0], y = node.output, bias = held(router.bias)](Frame& frame) {
      frame.stream().dispatch(
          {.kernel = {Shader::kRouter, {frame.channels(x), router.count}},
           .inputs = {frame.of(x)},
           .output = frame.of(y),
           .constants = {bias.bytes > 0, low_half(bias), high_half(bias), router.normalizes, router.scale},
           .groups = frame.rows(x),
           .bytes_by_address = bias.bytes});
    };
  }

  Step operator()(const op::AddPositions& add) const {
    return elementwise({.operation = Elementwise::kAddPositions, .table = held(add.table)});
  }
  Step operator()(const op::Rope& rope) const {
    const bool halves = rope.pairing == Pairing::kHalves;
    return elementwise({halves ? Elementwise::kRopeOfHalves : Elementwise::kRopeOfAdjacent, rope.head_size});
  }
  Step operator()(const op::Snake& snake) const {
    return elementwise({.operation = Elementwise::kSnake, .table = held(snake.alpha), .positive = op::Snake::kEpsilon});
  }
  Step operator()(op::Scale scale) const {
    return elementwise({.operation = Elementwise::kScale, .positive = scale.positive, .negative = scale.negative});
  }
  Step operator()(op::Multiply /*multiply*/) const {
    return elementwise({graph.is_vector(node.inputs[1]) ? Elementwise::kMultiplyByVector : Elementwise::kMultiply});
  }
  Step operator()(op::Add /*add*/) const { return elementwise({Elementwise::kAdd}); }
  Step operator()(op::Activate activate) const { return elementwise({Elementwise::kActivate, activate.function}); }
  Step operator()(op::Channels part) const { return elementwise({Elementwise::kChannels, part.first}); }
  Step operator()(op::Concatenate /*concatenate*/) const { return elementwise({Elementwise::kConcatenate}); }

  Step operator()(op::Fold /*fold*/) const {
    return copying([](Stream& on, const Region& x, const Region& y) { on.copy(x.part(0, y.bytes), y); });
  }
  Step operator()(op::Unfold /*unfold*/) const {
    return copying([](Stream& on, const Region& x, const Region& y) { on.copy(x, y); });
  }
  Step operator()(op::ChosenRows /*chosen*/) const {
    return copying(
        [](Stream& on, const Region& x, const Region& y) { on.copy(x.part(x.bytes - y.bytes, y.bytes), y); });
  }
  Step operator()(op::Reflect /*reflect*/) const {
    return copying([](Stream& on, const Region& x, const Region& y) {
      const Index row = y.bytes - x.bytes;
      on.copy(x.part(row, row), y);
      on.copy(x, y.part(row, x.bytes));
    });
  }

  template <class Other>
  Step operator()(const Other& /*operation*/) const {
    throw std::logic_error("not a row operation");
  }
};

}  // namespace

Launch element_launch(const Frame& frame, const Node& node, const ElementSettings& settings) {
  const int a = node.inputs[0];
  const int b = node.inputs.size() > 1 ? node.inputs[1] : -1;
  const int y = node.output;
  return {.kernel = {Shader::kElements, {settings.operation}},
          .inputs = {frame.layout(), frame.of(a), frame.of(b)},
          .output = frame.of(y),
          .constants = {frame.rows(y), low_half(settings.table), high_half(settings.table), frame.channels(y),
                        frame.space(y), frame.channels(a), b >= 0 ? frame.channels(b) : 0, settings.setting,
                        settings.positive, settings.negative},
          .groups = ceil_div(frame.rows(y) * frame.channels(y), kThreads),
          .bytes_by_address = std::min(settings.table.bytes, frame.of(y).bytes)};
}

Step row_step(const Graph& graph, const Node& node, Stream& stream) {
  return std::visit(RowSteps{graph, node, stream}, node.operation);
}

}  // namespace gloam::vulkan
