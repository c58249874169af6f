#include "models/layers/lstm.h"

namespace gloam {
namespace {

// sigmoid(gate) * x, where sigmoid(z) = (tanh(z / 2) + 1) / 2.
Value gated(Value gate, Value x) { return (activate(gate * 0.5F, Activation::kTanh) * x + x) * 0.5F; }

}  // namespace

Value lstm_step(const LstmWeights& weights, Value x, Value state) {
  const Index size = weights.hidden.columns;
  const Value from_input = linear(x, weights.input, weights.input_bias);
  const Value gates = from_input + linear(channels_of(state, 0, size), weights.hidden, weights.hidden_bias);
  const auto gate = [&](Index index) { return channels_of(gates, index * size, size); };
  const Value kept = gated(gate(1), channels_of(state, size, size));
  const Value cell = kept + gated(gate(0), activate(gate(2), Activation::kTanh));
  return concatenate(gated(gate(3), activate(cell, Activation::kTanh)), cell);
}

}  // namespace gloam
