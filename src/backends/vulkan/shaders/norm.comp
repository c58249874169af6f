// The norms. A workgroup takes one head of one row.
#version 460
#include "common.glsl"
#include "layout.glsl"
#include "reduce.glsl"

layout(constant_id = 0) const uint kKind = 0;
const uint kLearnt = 0, kModulated = 1, kResponse = 2;

layout(push_constant) uniform Constants {
  uint first_group, size;
  Address gain, bias;
  uint space;
  bool has_bias, is_centred;
  float epsilon;
};

layout(binding = 1) readonly buffer Input { float x[]; };
layout(binding = 2) readonly buffer Scale { float scale[]; };  // For a response norm, each channel's length.
layout(binding = 3) readonly buffer Shift { float shift[]; };
layout(binding = 6) writeonly buffer Output { float y[]; };

void main() {
  const uint at = GROUP * size, vector = kKind == kLearnt ? 0 : sequence_of(space, GROUP) * size;
  float mean = 0, squares = 0;
  if (is_centred || kKind == kResponse) {
    for (uint c = THREAD; c < size; c += kThreads) mean += kKind == kResponse ? scale[vector + c] : x[at + c];
    mean = sum_of(mean) / size;
  }
  if (kKind == kResponse) {
    for (uint c = THREAD; c < size; c += kThreads)
      y[at + c] = x[at + c] * (1 + Floats(gain).at[c] * scale[vector + c] / (mean + epsilon)) + Floats(bias).at[c];
    return;
  }
  for (uint c = THREAD; c < size; c += kThreads) squares += (x[at + c] - mean) * (x[at + c] - mean);
  const float factor = inversesqrt(sum_of(squares) / size + epsilon);
  for (uint c = THREAD; c < size; c += kThreads) {
    const float normal = (x[at + c] - mean) * factor;
    y[at + c] = kKind == kModulated ? normal * (1 + scale[vector + c]) + shift[vector + c]
                                    : normal * Floats(gain).at[c] + (has_bias ? Floats(bias).at[c] : 0);
  }
}
