// What models are written in. Each function checks its shapes and records one operation of graph/operations.h.
#pragma once

#include "graph/graph.h"

namespace gloam {

// The rows (multiplier * rows of x + slack) / divisor. Two ways to the same length give the same space.
int derived_space(Value x, Index multiplier, Index slack, Index divisor = 1);

Value embed(Value ids, Weight table);
Value splice(Value x, Value ids, TokenId placeholder, Value rows);
Value add_positions(Value x, Weight table);

Value linear(Value x, Weight weight, Weight bias = {}, Precision least_precision = Precision::kInt4);
Value linear(Value x, op::Linear operation);
Value conv(Value x, op::Conv operation);

Value layer_norm(Value x, Weight gain, Weight bias, float epsilon);
Value rms_norm(Value x, Weight gain, float epsilon);
// LayerNorm(x) * (1 + scale) + shift, for two vectors.
Value modulated_norm(Value x, Value scale, Value shift, float epsilon);
Value response_norm(Value x, op::ResponseNorm operation);

Value rotary_angles(Value x, std::vector<float> frequencies, float magnitude = 1);
Value rope(Value x, Value angles, Index head_size, Pairing pairing);
Value attention(Value queries, Value keys, Value values, Index head_size, CacheMode cache, Value visible = {});

Value select_keys(Value queries, Value head_weights, Value keys, op::SelectKeys operation);
// `selection` and `guess` may be absent.
Value latent_attention(Value latent_queries, Value rotated_queries, Value latents, Value rotated_keys, Value selection,
                       float scale);
Value route(Value logits, op::Router operation);
Value routed_experts(Value x, Value routes, Value guess, op::Experts operation);
Value concatenate(Value a, Value b);
Value activate(Value x, Activation function);
Value leaky_relu(Value x, float slope);
Value snake(Value x, Weight alpha);
Value channels_of(Value x, Index first, Index count);
Value operator*(Value x, float factor);
Value operator+(Value a, Value b);
Value operator*(Value a, Value b);

Value fold(Value x, Index factor);
Value unfold(Value x, Index factor);
Value reflect_start(Value x);
Value chosen_rows(Value x);

// Makes a value visible to traces.
Value named(Value x, std::string name);

}  // namespace gloam
