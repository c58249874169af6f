// Appends a run's keys to the cache. An entry has a head's share of `a`, and from channel `b_at` on, its share of `b`.
#version 460
#include "common.glsl"
#include "layout.glsl"
#include "pages.glsl"

layout(push_constant) uniform Constants { uint first_group, rows, space, heads, a_size, b_size, b_at; };

layout(binding = 2) readonly buffer A { float a[]; };
layout(binding = 3) readonly buffer B { float b[]; };

void main() {
  const uint item = GROUP * kThreads + THREAD;
  const uint quad = item % kEntryQuads, share = item / kEntryQuads, row = share / heads;
  if (row >= rows) return;
  vec4 values = vec4(0);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    const uint channel = 4 * quad + i;
    if (channel < a_size) values[i] = a[share * a_size + channel];
    if (channel - b_at < b_size) values[i] = b[share * b_size + channel - b_at];
  }
  const uint sequence = sequence_of(space, row);
  const Address entry = entry_of(sequence, share % heads, keys_of(sequence) - (first_row(space, sequence + 1) - row));
  if (kIsF32) {
    WideEntry(entry).at[quad] = values;
  } else {
    const uvec4 bits = floatBitsToUint(values);
    const uvec4 rounded = mix(bits + 0x7FFF + (bits >> 16 & 1) >> 16, uvec4(0x7FC0), isnan(values));
    NarrowEntry(entry).at[quad] = rounded.xz | rounded.yw << 16;
  }
}
