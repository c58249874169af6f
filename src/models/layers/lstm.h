// One time step of PyTorch's LSTM. The loop over time stays outside the graph, so each row is a sequence of its own.
#pragma once

#include "graph/record.h"

namespace gloam {

struct LstmWeights {
  Weight input;  // [4 * size, inputs], for the input, forget, cell and output gates.
  Weight input_bias;
  Weight hidden;  // [4 * size, size]
  Weight hidden_bias;
};

// (x, the hidden state beside the cell state) -> the next such state.
Value lstm_step(const LstmWeights& weights, Value x, Value state);

}  // namespace gloam
