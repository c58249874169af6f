// Joins what attention found in each span of the keys.
#version 460
#include "common.glsl"

layout(push_constant) uniform Constants { uint first_group, elements, size, spans; };

layout(binding = 0) readonly buffer Input { float parts[]; };
layout(binding = 6) writeonly buffer Output { float y[]; };

void main() {
  const uint at = GROUP * kThreads + THREAD, stride = size + 2;
  if (at >= elements) return;
  const uint first = at / size * spans * stride, end = first + spans * stride;
  float highest = parts[first + size], sum = 0, total = 0;
  for (uint part = first; part < end; part += stride) highest = max(highest, parts[part + size]);
  for (uint part = first; part < end; part += stride) {
    const float weight = exp(parts[part + size] - highest);
    sum += weight * parts[part + at % size];
    total += weight * parts[part + size + 1];
  }
  y[at] = sum / total;
}
