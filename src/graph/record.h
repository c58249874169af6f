// What models are written in. Each function checks its shapes and records one operation of graph/operations.h.
#pragma once

#include "graph/graph.h"

namespace gloam {

Value embed(Value ids, Weight table);
Value splice(Value x, Value ids, TokenId placeholder, Value rows);
Value add_positions(Value x, Weight table);

Value linear(Value x, Weight weight, Weight bias = {}, Precision least_precision = Precision::kInt4);
Value linear(Value x, op::Linear operation);
// The number of taps, which must be odd, follows from the weight's columns.
Value conv(Value x, Weight weight, Weight bias, Index stride, Precision least_precision);

Value layer_norm(Value x, Weight gain, Weight bias, float epsilon);
Value rms_norm(Value x, Weight gain, float epsilon);

Value rotary_angles(Value x, std::vector<float> frequencies);
Value rope(Value x, Value angles, Index head_size, Pairing pairing);
Value attention(Value queries, Value keys, Value values, Index head_size, KeyCache cache);

Value select_keys(Value queries, Value head_weights, Value keys, op::SelectKeys operation);
// `selection` and `guess` may be absent.
Value latent_attention(Value latent_queries, Value rotated_queries, Value latents, Value rotated_keys, Value selection,
                       float scale);
Value route(Value logits, op::Route operation);
Value routed_experts(Value x, Value routes, Value guess, op::Experts operation);
Value concatenate(Value a, Value b);
Value activate(Value x, Activation function);
Value operator+(Value a, Value b);
Value operator*(Value a, Value b);

Value fold(Value x, Index factor);
Value chosen_rows(Value x);

// Makes a value visible to traces.
Value named(Value x, std::string name);

}  // namespace gloam
