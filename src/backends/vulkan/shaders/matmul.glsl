// What the matmul shaders share: where inputs and weights are found, and the fused operations that follow.
#include "common.glsl"
#include "functions.glsl"
#include "layout.glsl"

layout(push_constant) uniform Constants {
  uint first_group, rows;
  Address weights, bias;
  uint row_bytes, depth, group_columns;
  uint outputs;  // Rows of weights in each head. If it is gated, the two matrices' rows take turns.
  uint heads, input_channels, output_channels, input_space, output_space;
  uint taps, stride, dilation, padding;
  uint activation;
  bool has_bias, is_gated, has_factor, has_addend;
  uint picks_per_row, picks_per_input;  // A pick is one row's choice of one expert.
};

#include "weights.glsl"

layout(constant_id = 1) const uint kSource = 0;
const uint kRowsOfInput = 0, kWindows = 1, kPicks = 2;  // With picks, each expert is a head.
layout(constant_id = 2) const bool kIsAligned = false;  // Inputs can be read four at a time.

layout(binding = 1) readonly buffer Input { float x[]; };
layout(binding = 1) readonly buffer InputQuads { vec4 x_quads[]; };
layout(binding = 2) readonly buffer Factor { float factor[]; };
layout(binding = 3) readonly buffer Addend { float addend[]; };
layout(binding = 4) readonly buffer Routes { float routes[]; };
layout(binding = 5) readonly buffer Picks { uint picks[]; };  // For each expert, a count and room for `rows`.
layout(binding = 6) writeonly buffer Output { float y[]; };

// Beyond the last, it gives the last again, whose sums are dropped.
Address weight_row(uint head, uint index) {
  return offset_by(weights, head * outputs + min(index, outputs - 1), row_bytes);
}

// What one row of the output is made from.
struct Source {
  uint start;
  int first_tap;
  uint sequence_rows;
};

Source source_of(uint head, uint row) {
  if (kSource == kPicks) return Source(row / picks_per_input * input_channels, 0, 1);
  const uint channel = head * (input_channels / heads);
  if (kSource == kRowsOfInput) return Source(row * input_channels + channel, 0, 1);
  const uint sequence = sequence_of(output_space, row);
  return Source(first_row(input_space, sequence) * input_channels + channel,
                int((row - first_row(output_space, sequence)) * stride - padding), rows_of(input_space, sequence));
}

// False for a column of padding.
bool locate(Source source, uint column, out uint at) {
  at = source.start + column;
  if (kSource != kWindows) return column < depth;
  const uint width = depth / taps;
  const uint row = uint(source.first_tap) + column / width * dilation;
  at = source.start + row * input_channels + column % width;
  return column < depth && row < source.sequence_rows;
}

mat4 inputs_at(Source source, uint run) {
  mat4 inputs = mat4(0);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    uint at;
    if (kIsAligned) {
      if (locate(source, run * kRunColumns + 4 * i, at)) inputs[i] = x_quads[at / 4];
    } else {
      [[unroll]] for (uint j = 0; j < 4; ++j) {
        if (locate(source, run * kRunColumns + 4 * i + j, at)) inputs[i][j] = x[at];
      }
    }
  }
  return inputs;
}

float dot_of(mat4 a, mat4 b) { return dot(a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3], vec4(1)); }

void store(uint row, uint channel, float value) {
  if (has_factor) value *= factor[sequence_of(output_space, row) * output_channels + channel];
  if (has_addend) value += addend[row * output_channels + channel];
  y[row * output_channels + channel] = value;
}

// Takes the sums of two rows of weights, from the even `index` on.
void finish(uint head, uint row, uint index, vec2 sums) {
  const uint first = kSource == kPicks ? index : head * outputs + index;
  for (uint i = 0; i < (is_gated ? 1 : 2) && index + i < outputs; ++i) {
    float value = activate(activation, sums[i] + (has_bias ? Floats(bias).at[first + i] : 0));
    if (is_gated) value *= sums.y + (has_bias ? Floats(bias).at[first + 1] : 0);
    store(row, is_gated ? first / 2 : first + i, value);
  }
}
