// A matmul whose heads have too few outputs to fill a tile, such as a depthwise convolution. A thread makes two.
#version 460
#include "matmul.glsl"

void main() {
  const uint item = GROUP * kThreads + THREAD, pairs = ceil_div(outputs, 2);
  const uint index = item % pairs * 2, head = item / pairs % heads, row = item / pairs / heads;
  if (row >= rows) return;
  const Source source = source_of(head, row);
  vec2 sums = vec2(0);
  for (uint run = 0; run * kRunColumns < depth; ++run) {
    const mat4 inputs = inputs_at(source, run);
    [[unroll]] for (uint i = 0; i < 2; ++i) sums[i] += dot_of(inputs, weights_at(weight_row(head, index + i), run));
  }
  finish(head, row, index, sums);
}
