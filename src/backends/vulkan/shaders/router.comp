// An MoE's router. A workgroup takes one row, and each expert finds its place by counting those that beat it.
#version 460
#include "common.glsl"
#include "functions.glsl"
#include "reduce.glsl"

layout(constant_id = 0) const uint kExperts = 1;
layout(constant_id = 1) const uint kCount = 1;

layout(push_constant) uniform Constants {
  uint first_group;
  bool has_bias;
  Address bias;
  bool normalizes;
  float scale;
};

layout(binding = 0) readonly buffer Input { float logits[]; };
layout(binding = 6) writeonly buffer Output { float routes[]; };

shared uint ranks[kExperts];
shared uint chosen[kCount];

void main() {
  const uint at = GROUP * kExperts;
  for (uint e = THREAD; e < kExperts; e += kThreads)
    ranks[e] = rank_of(has_bias ? sigmoid(logits[at + e]) + Floats(bias).at[e] : logits[at + e]);
  barrier();
  for (uint e = THREAD; e < kExperts; e += kThreads) {
    uint place = 0;
    for (uint other = 0; other < kExperts; ++other)
      place += uint(ranks[other] > ranks[e] || (ranks[other] == ranks[e] && other < e));
    if (place < kCount) chosen[place] = e;
  }
  barrier();

  const float highest = logits[at + chosen[0]];
  float powers = 0;
  for (uint e = THREAD; !has_bias && e < kExperts; e += kThreads) powers += exp(logits[at + e] - highest);
  powers = sum_of(powers);
  const float logit = logits[at + chosen[min(THREAD, kCount - 1)]];
  const float gate = has_bias ? sigmoid(logit) : exp(logit - highest) / powers;
  const float total = sum_of(THREAD < kCount ? gate : 0);
  if (THREAD >= kCount) return;
  routes[GROUP * 2 * kCount + THREAD] = chosen[THREAD];
  routes[GROUP * 2 * kCount + kCount + THREAD] = gate / (normalizes ? total + 1e-20 : 1) * scale;
}
