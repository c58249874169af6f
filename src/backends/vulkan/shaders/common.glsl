// What every shader starts with. Each has up to six inputs, at bindings 0 to 5, and one output, at binding 6. Weights
// and the KV cache are reached by address, so no limit on a binding's range holds them.
#extension GL_EXT_buffer_reference : require
#extension GL_EXT_buffer_reference_uvec2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_arithmetic : require

// The most that Vulkan promises. Subgroups may be of any size from 4 up.
const uint kThreads = 128;
const uint kMostSubgroups = kThreads / 4;
layout(local_size_x = kThreads) in;

// A dispatch may be cut into slices, so every block of push constants starts with `first_group`.
#define GROUP (first_group + gl_WorkGroupID.x)
#define THREAD gl_LocalInvocationIndex

#define Address uvec2
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Floats { float at[]; };
layout(buffer_reference, buffer_reference_align = 4) readonly buffer Words { uint at[]; };
layout(buffer_reference, buffer_reference_align = 16) readonly buffer FourWords { uvec4 at[]; };

// base + index * bytes, without 64-bit integers, which some devices lack.
Address offset_by(Address base, uint index, uint bytes) {
  uint high, low, carry;
  umulExtended(index, bytes, high, low);
  low = uaddCarry(base.x, low, carry);
  return Address(low, base.y + high + carry);
}

uint ceil_div(uint value, uint divisor) { return (value + divisor - 1) / divisor; }

vec4 from_bf16(uvec2 pairs) {
  return uintBitsToFloat(uvec4(pairs.x << 16, pairs.x & 0xFFFF0000u, pairs.y << 16, pairs.y & 0xFFFF0000u));
}

// An integer that sorts as the float does. Both zeros are equal, and every NaN has a place.
uint rank_of(float score) {
  const uint bits = score == 0 ? 0 : floatBitsToUint(score);
  return bits >= 0x80000000u ? ~bits : bits | 0x80000000u;
}
