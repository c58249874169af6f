// A matmul of a few rows, which reads each weight once. A subgroup takes four rows of weights at a time, and its lanes
// take their columns in turn.
#version 460
#include "matmul.glsl"

layout(constant_id = 3) const uint kRows = 1;
const uint kGroupOutputs = 16;

void main() {
  const uint across = ceil_div(outputs, kGroupOutputs);
  uint head = GROUP / across, first = 0, count = rows;
  if (kSource == kPicks) {  // Each pick runs alone.
    first = head;
    count = 1;
    head = uint(routes[first / picks_per_row * 2 * picks_per_row + first % picks_per_row]);
  }
  const uint start = GROUP % across * kGroupOutputs, end = min(start + kGroupOutputs, outputs);
  // Idle subgroups go round too, since lanes are sure to meet again only where the whole workgroup does.
  for (uint turn = start; turn < end; turn += 4 * gl_NumSubgroups) {
    const uint index = turn + 4 * gl_SubgroupID;
    Source sources[kRows];
    vec4 sums[kRows];
    [[unroll]] for (uint r = 0; r < kRows; ++r) {
      sources[r] = source_of(head, first + min(r, count - 1));
      sums[r] = vec4(0);
    }
    for (uint run = gl_SubgroupInvocationID; index < end && run * kRunColumns < depth; run += gl_SubgroupSize) {
      mat4 own_weights[4];
      [[unroll]] for (uint c = 0; c < 4; ++c) own_weights[c] = weights_at(weight_row(head, index + c), run);
      [[unroll]] for (uint r = 0; r < kRows; ++r) {
        const mat4 inputs = inputs_at(sources[r], run);
        [[unroll]] for (uint c = 0; c < 4; ++c) sums[r][c] += dot_of(inputs, own_weights[c]);
      }
    }
    [[unroll]] for (uint r = 0; r < kRows; ++r) sums[r] = subgroupAdd(sums[r]);
    for (uint i = gl_SubgroupInvocationID; index < end && i < 2 * count; i += gl_SubgroupSize)
      finish(head, first + i / 2, index + i % 2 * 2, i % 2 == 0 ? sums[i / 2].xy : sums[i / 2].zw);
  }
}
