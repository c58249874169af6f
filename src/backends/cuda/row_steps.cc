#include "backends/cuda/steps.h"
#include "base/error.h"

namespace gloam::cuda {
namespace {

// A step that launches Arguments{the output, the first `kInputs` inputs, settings...}.
template <class Arguments, int kInputs = 1, class... Settings>
Step plain_step(const Node& node, Settings... settings) {
  return [&node, settings...](Frame& frame) {
    [&]<int... kIndex>(std::integer_sequence<int, kIndex...> /*indices*/) {
      frame.launch(Arguments{frame.tensor(node.output), frame.tensor(node.inputs[kIndex])..., settings...});
    }(std::make_integer_sequence<int, kInputs>());
  };
}

Step response_norm_step(const Node& node, const float* gain, const float* bias, float epsilon) {
  return [=, &node](Frame& frame) {
    const Tensor x = frame.tensor(node.inputs[0]);
    auto* lengths = reinterpret_cast<float*>(frame.scratch(Index{x.sequences} * x.channels * 4));
    frame.launch(kernel::ResponseNorm{frame.tensor(node.output), x, gain, bias, epsilon, lengths});
  };
}

}  // namespace

BoundNorm::BoundNorm(const Node* node, Constants& constants) : node_(node) {
  if (node == nullptr) return;
  const auto& norm = std::get<op::Norm>(node->operation);
  normalizer_ = {.gain = constants.upload(norm.gain.read_all()),
                 .bias = constants.upload(norm.bias.read_all()),
                 .epsilon = norm.epsilon,
                 .centred = norm.centred};
}

Normalizer BoundNorm::in(const Frame& frame) const {
  Normalizer normalizer = normalizer_;
  if (node_ != nullptr && node_->inputs.size() > 1) {
    normalizer.scale = frame.tensor(node_->inputs[1]);
    normalizer.shift = frame.tensor(node_->inputs[2]);
  }
  return normalizer;
}

Step row_step(const Node& node, Constants& constants) {
  const auto on_device = [&](const Weight& weight) { return constants.upload(weight.read_all()); };
  return std::visit(
      Overloaded{
          [&](const op::Channels& part) { return plain_step<kernel::Channels>(node, static_cast<int>(part.first)); },
          [&](const op::Concatenate&) { return plain_step<kernel::Concatenate, 2>(node); },
          [&](const op::Fold&) { return plain_step<kernel::Reshape>(node); },
          [&](const op::Unfold&) { return plain_step<kernel::Reshape>(node); },
          [&](const op::Reflect&) { return plain_step<kernel::Reflect>(node); },
          [&](const op::ChosenRows&) { return plain_step<kernel::ChosenRows>(node); },
          [&](const op::Add&) { return plain_step<kernel::Add, 2>(node); },
          [&](const op::Multiply&) { return plain_step<kernel::Multiply, 2>(node); },
          [&](const op::Activate& activate) { return plain_step<kernel::Activate>(node, activate.function); },
          [&](const op::Scale& scale) { return plain_step<kernel::Scale>(node, scale.positive, scale.negative); },
          [&](const op::Snake& snake) {
            return plain_step<kernel::Snake>(node, on_device(snake.alpha), op::Snake::kEpsilon);
          },
          [&](const op::AddPositions& add) { return plain_step<kernel::AddPositions>(node, on_device(add.table)); },
          [&](const op::RotaryAngles& angles) {
            return plain_step<kernel::RotaryAngles, 0>(node, constants.upload(angles.frequencies));
          },
          [&](const op::Rope& rope) {
            return plain_step<kernel::Rope, 2>(node, static_cast<int>(rope.head_size), rope.pairing);
          },
          [&](const op::Route& route) {
            return plain_step<kernel::Route>(node, on_device(route.bias), route.normalizes, route.scale);
          },
          [&](const op::Norm&) -> Step {
            return [&node, norm = BoundNorm(&node, constants)](Frame& frame) {
              frame.launch(kernel::Norm{frame.tensor(node.output), frame.tensor(node.inputs[0]), norm.in(frame)});
            };
          },
          [&](const op::ResponseNorm& norm) {
            return response_norm_step(node, on_device(norm.gain), on_device(norm.bias), norm.epsilon);
          },
          // It lies in a graph of its own, which has no products and is left to the cpu back end.
          [](const op::Splice&) -> Step { fail("the cuda device does not have the operation Splice"); },
          [](const auto&) -> Step { throw std::logic_error("not a row operation"); },
      },
      node.operation);
}

}  // namespace gloam::cuda
