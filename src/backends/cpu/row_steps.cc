#include "backends/cpu/row_steps.h"

#include <cmath>

#include "backends/cpu/kernels/rows.h"
#include "base/error.h"

namespace gloam::cpu {
namespace {

// A step that calls body(frame, row, out, channels) for each row of the node's output.
template <class Body>
Step for_each_output_row(const Node& node, Body body) {
  return [output = node.output, body = std::move(body)](Frame& frame) {
    const Index channels = frame.channels(output);
    frame.for_each_row(output, channels,
                       [&](Index row, int /*thread*/) { body(frame, row, frame.row(output, row), channels); });
  };
}

// Rows come straight from the checkpoint, so a table costs no memory and loses no precision.
Step make_step(const Node& node, const op::Embed& embed) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    const TokenId id = *frame.row<TokenId>(node.inputs[0], row);
    embed.table.read(id, {out, static_cast<std::size_t>(channels)});
  });
}

Step make_step(const Node& node, const op::Splice& splice) {
  return [&](Frame& frame) {
    const int x = node.inputs[0];
    const int rows = node.inputs[2];
    for (Index sequence = 0; sequence < std::ssize(frame.batch()); ++sequence) {
      const Index first = frame.first_row(x, sequence);
      const TokenId* ids = frame.row<TokenId>(node.inputs[1], first);
      const Index count = frame.rows(x, sequence);
      Index next = frame.first_row(rows, sequence);
      for (Index i = 0; i < count; ++i) {
        const float* source = ids[i] == splice.placeholder ? frame.row(rows, next++) : frame.row(x, first + i);
        std::copy_n(source, frame.channels(x), frame.row(node.output, first + i));
      }
    }
  };
}

Step make_step(const Node& node, const op::AddPositions& add) {
  return for_each_output_row(
      node, [&, table = add.table.read_all()](const Frame& frame, Index row, float* out, Index channels) {
        const Index position = frame.position(node.output, row);
        finish(frame.row(node.inputs[0], row), channels, {.addend = &table[position * channels]}, out);
      });
}

Step make_step(const Node& node, const op::Norm& norm) {
  if (node.inputs.size() > 1) {
    return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
      modulate(frame.row(node.inputs[0], row), channels, frame.row_beside(node.inputs[1], node.output, row),
               frame.row_beside(node.inputs[2], node.output, row), norm.epsilon, out);
    });
  }
  return for_each_output_row(node, [&, gain = norm.gain.read_all(), bias = norm.bias.read_all()](
                                       const Frame& frame, Index row, float* out, Index channels) {
    for (Index head = 0; head < channels; head += std::ssize(gain)) {
      normalize(frame.row(node.inputs[0], row) + head, std::ssize(gain), gain.data(), norm.bias ? bias.data() : nullptr,
                norm.epsilon, norm.centred, out + head);
    }
  });
}

Step make_step(const Node& node, const op::ResponseNorm& norm) {
  return [&, gain = norm.gain.read_all(), bias = norm.bias.read_all()](Frame& frame) {
    const int x = node.inputs[0];
    const Index channels = frame.channels(x);
    frame.pool().run(std::ssize(frame.batch()), [&](Index sequence, int /*thread*/) {
      const Index first = frame.first_row(x, sequence);
      const Index end = first + frame.rows(x, sequence);
      std::vector<double> lengths(channels);
      for (Index row = first; row < end; ++row) {
        const float* values = frame.row(x, row);
        for (Index c = 0; c < channels; ++c) lengths[c] += double{values[c]} * values[c];
      }
      double mean = 0;
      for (double& length : lengths) mean += (length = std::sqrt(length)) / static_cast<double>(channels);
      std::vector<float> factors(channels);
      for (Index c = 0; c < channels; ++c)
        factors[c] = static_cast<float>(1 + gain[c] * lengths[c] / (mean + norm.epsilon));
      for (Index row = first; row < end; ++row)
        finish(frame.row(x, row), channels, {.multiplier = factors.data(), .addend = bias.data()},
               frame.row(node.output, row));
    });
  };
}

Step make_step(const Node& node, const op::RotaryAngles& angles) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    angles.write(frame.position(node.output, row), {out, out + channels});
  });
}

Step make_step(const Node& node, const op::Rope& rope) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    const int angles = node.inputs[1];
    rotate(frame.row(node.inputs[0], row), channels / rope.head_size, rope.head_size, frame.row(angles, row),
           frame.channels(angles) / 2, rope.pairing, out);
  });
}

Step make_step(const Node& node, const op::Router& route) {
  return for_each_output_row(
      node, [&, bias = route.bias.read_all()](const Frame& frame, Index row, float* ids, Index /*channels*/) {
        const float* logits = frame.row(node.inputs[0], row);
        const Index experts = frame.channels(node.inputs[0]);
        const float highest = *std::max_element(logits, logits + experts);
        float sum = 0;
        for (Index expert = 0; bias.empty() && expert < experts; ++expert) sum += std::exp(logits[expert] - highest);
        const auto gate_of = [&](Index expert) {
          return bias.empty() ? std::exp(logits[expert] - highest) / sum : 1 / (1 + std::exp(-logits[expert]));
        };
        // An insertion sort of the best so far. Their scores wait where their weights will go.
        float* weights = ids + route.count;
        for (Index expert = 0; expert < experts; ++expert) {
          const float score = bias.empty() ? logits[expert] : gate_of(expert) + bias[expert];
          Index place = std::min(expert, route.count);
          for (; place > 0 && score > weights[place - 1]; --place) {
            if (place == route.count) continue;
            ids[place] = ids[place - 1];
            weights[place] = weights[place - 1];
          }
          if (place == route.count) continue;
          ids[place] = static_cast<float>(expert);
          weights[place] = score;
        }
        float total = 0;
        for (Index k = 0; k < route.count; ++k) total += weights[k] = gate_of(static_cast<Index>(ids[k]));
        for (Index k = 0; k < route.count; ++k)
          weights[k] = weights[k] / (route.normalizes ? total + 1e-20F : 1) * route.scale;
      });
}

Step make_step(const Node& node, op::Concatenate /*concatenate*/) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index /*channels*/) {
    for (const int part : node.inputs) out = std::copy_n(frame.row(part, row), frame.channels(part), out);
  });
}

Step make_step(const Node& node, const op::Activate& activate) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    finish(frame.row(node.inputs[0], row), channels, {.activation = activate.function}, out);
  });
}

Step make_step(const Node& node, const op::Scale& scale) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    scale_by_sign(frame.row(node.inputs[0], row), channels, scale.positive, scale.negative, out);
  });
}

Step make_step(const Node& node, const op::Snake& snake) {
  return for_each_output_row(
      node, [&, alpha = snake.alpha.read_all()](const Frame& frame, Index row, float* out, Index channels) {
        add_squared_sine(frame.row(node.inputs[0], row), channels, alpha.data(), out);
      });
}

Step make_step(const Node& node, const op::Channels& part) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    std::copy_n(frame.row(node.inputs[0], row) + part.first, channels, out);
  });
}

Step make_step(const Node& node, op::Add /*add*/) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    finish(frame.row(node.inputs[0], row), channels, {.addend = frame.row(node.inputs[1], row)}, out);
  });
}

Step make_step(const Node& node, op::Multiply /*multiply*/) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    finish(frame.row(node.inputs[0], row), channels, {.multiplier = frame.row_beside(node.inputs[1], node.output, row)},
           out);
  });
}

Step make_step(const Node& node, const op::Fold& fold) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    const Index sequence = frame.sequence_of(node.output, row);
    const Index index = (row - frame.first_row(node.output, sequence)) * fold.factor;
    std::copy_n(frame.row(node.inputs[0], frame.first_row(node.inputs[0], sequence) + index), channels, out);
  });
}

Step make_step(const Node& node, op::Unfold /*unfold*/) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    std::copy_n(frame.row(node.inputs[0], 0) + row * channels, channels, out);
  });
}

Step make_step(const Node& node, op::Reflect /*reflect*/) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    const int x = node.inputs[0];
    const Index sequence = frame.sequence_of(node.output, row);
    const Index index = std::abs(row - frame.first_row(node.output, sequence) - 1);
    std::copy_n(frame.row(x, frame.first_row(x, sequence) + index), channels, out);
  });
}

Step make_step(const Node& node, op::ChosenRows /*chosen*/) {
  return for_each_output_row(node, [&](const Frame& frame, Index row, float* out, Index channels) {
    const Index next_sequence = frame.sequence_of(node.output, row) + 1;
    const Index from_end = frame.first_row(node.output, next_sequence) - row;
    std::copy_n(frame.row(node.inputs[0], frame.first_row(node.inputs[0], next_sequence) - from_end), channels, out);
  });
}

}  // namespace

Step row_step(const Node& node) {
  return std::visit(
      [&](const auto& operation) -> Step {
        if constexpr (requires { make_step(node, operation); }) {
          return make_step(node, operation);
        } else {
          throw std::logic_error("not a row operation");
        }
      },
      node.operation);
}

}  // namespace gloam::cpu
