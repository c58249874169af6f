// A workgroup selects the best keys of one row: those above the threshold in their order, and then those that tie with it.
#version 460
#include "common.glsl"

layout(push_constant) uniform Constants { uint first_group, first_row, first_visible, stride, count; };

layout(binding = 0) readonly buffer Input { float scores[]; };
layout(binding = 6) writeonly buffer Output { float selection[]; };

const uint kDigitBits = 7;  // A digit for each thread.
shared uint counts[kThreads];
shared uvec2 found[kThreads];

void main() {
  const uint visible = first_visible + GROUP, at = GROUP * stride, target = (first_row + GROUP) * (count + 1);
  if (visible <= count) {
    for (uint i = THREAD; i <= count; i += kThreads)
      selection[target + i] = i < visible ? float(i) : i < count ? -1 : uintBitsToFloat(0xFF800000u);
    return;
  }
  // The threshold's digits are found from the top, each by counting the scores that share those above it.
  uint threshold = 0, ties = count;
  for (int shift = 28; shift >= 0; shift -= int(kDigitBits)) {
    counts[THREAD] = 0;
    barrier();
    for (uint key = THREAD; key < visible; key += kThreads) {
      const uint digits = rank_of(scores[at + key]) >> shift;
      if (digits >> kDigitBits == threshold) atomicAdd(counts[digits % kThreads], 1);
    }
    barrier();
    uint digit = kThreads - 1;
    while (counts[digit] < ties) ties -= counts[digit--];
    threshold = threshold << kDigitBits | digit;
    barrier();
  }

  // Each thread has a stretch of the keys, and writes after those of the threads before it.
  const uint first = THREAD * ceil_div(visible, kThreads), end = min(first + ceil_div(visible, kThreads), visible);
  uvec2 own = uvec2(0);
  for (uint key = first; key < end; ++key)
    own += uvec2(rank_of(scores[at + key]) > threshold, rank_of(scores[at + key]) == threshold);
  found[THREAD] = own;
  barrier();
  uvec2 next = uvec2(0, count - ties);
  for (uint i = 0; i < THREAD; ++i) next += found[i];
  for (uint key = first; key < end; ++key) {
    const uint rank = rank_of(scores[at + key]);
    if (rank > threshold) selection[target + next.x++] = key;
    if (rank != threshold || next.y >= count) continue;
    selection[target + next.y++] = key;
    if (next.y == count) selection[target + count] = scores[at + key];
  }
}
