// A workgroup lists the picks of one expert: their count, and then the picks. Their order changes no result.
#version 460
#include "common.glsl"

layout(push_constant) uniform Constants { uint first_group, rows, picks_per_row; };

layout(binding = 0) readonly buffer Routes { float routes[]; };
layout(binding = 6) writeonly buffer Picks { uint picks[]; };

shared uint count;

void main() {
  if (THREAD == 0) count = 0;
  barrier();
  for (uint pick = THREAD; pick < rows * picks_per_row; pick += kThreads) {
    if (uint(routes[pick / picks_per_row * 2 * picks_per_row + pick % picks_per_row]) == GROUP)
      picks[GROUP * (rows + 1) + 1 + atomicAdd(count, 1)] = pick;
  }
  barrier();
  if (THREAD == 0) picks[GROUP * (rows + 1)] = count;
}
