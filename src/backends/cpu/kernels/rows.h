// Kernels that work on one row at a time.
#pragma once

#include "graph/operations.h"

namespace gloam::cpu {

// What may follow a product without another pass over memory. Null parts are skipped.
struct Epilogue {
  const float* bias = nullptr;
  Activation activation = Activation::kNone;
  const float* multiplier = nullptr;
  const float* addend = nullptr;
};

// out = activation(x + bias) * multiplier + addend. `out` may be `x`.
void finish(const float* x, Index count, const Epilogue& epilogue, float* out);

// LayerNorm if `centred`, else RMSNorm. `bias` may be null.
void normalize(const float* x, Index count, const float* gain, const float* bias, float epsilon, bool centred,
               float* out);

// LayerNorm(x) * (1 + scale) + shift.
void modulate(const float* x, Index count, const float* scale, const float* shift, float epsilon, float* out);

// op::Scale and op::Snake.
void scale_by_sign(const float* x, Index count, float positive, float negative, float* out);
void add_squared_sine(const float* x, Index count, const float* alpha, float* out);

// Rotates the first 2 * pairs channels of each head, and copies the rest. `angles` holds the cosines, then the sines.
void rotate(const float* x, Index heads, Index head_size, const float* angles, Index pairs, Pairing pairing,
            float* out);

}  // namespace gloam::cpu
