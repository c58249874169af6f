// The indexer's scores, for some rows of one sequence. A thread holds one key, and takes it through every head.
#version 460
#include "common.glsl"
#include "pages.glsl"

layout(push_constant) uniform Constants { uint first_group, sequence, first_row, first_visible, stride, heads, size; };

layout(binding = 2) readonly buffer Queries { float queries[]; };
layout(binding = 3) readonly buffer HeadWeights { float head_weights[]; };
layout(binding = 6) writeonly buffer Output { float scores[]; };

void main() {
  const uint at = GROUP * kThreads + THREAD, index = at / stride, position = at % stride;
  if (position >= first_visible + index) return;
  const Address entry = entry_of(sequence, 0, position);
  vec4 key[kEntryQuads];
  [[unroll]] for (uint quad = 0; quad < kEntryQuads; ++quad) key[quad] = quad_of(entry, quad);
  float score = 0;
  for (uint head = (first_row + index) * heads, end = head + heads; head < end; ++head) {
    float product = 0;
    // The key's padding is zero, so any channel of the query serves for it.
    [[unroll]] for (uint c = 0; c < 4 * kEntryQuads; ++c) product += key[c / 4][c % 4] * queries[head * size + min(c, size - 1)];
    score += head_weights[head] * max(product, 0);
  }
  scores[at] = score * inversesqrt(float(heads * size));
}
