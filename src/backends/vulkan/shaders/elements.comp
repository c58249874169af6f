// The operations in which a thread makes one element of the output. row_steps.h lists them in the same order.
#version 460
#include "common.glsl"
#include "functions.glsl"
#include "layout.glsl"

layout(constant_id = 0) const uint kOperation = 0;
const uint kActivate = 0, kScale = 1, kSnake = 2, kAdd = 3, kMultiply = 4, kMultiplyByVector = 5, kChannels = 6,
           kConcatenate = 7, kRopeOfHalves = 8, kRopeOfAdjacent = 9, kAddPositions = 10, kChannelLengths = 11,
           kMixExperts = 12;

layout(push_constant) uniform Constants {
  uint first_group, rows;
  Address table;
  uint channels, space, a_channels, b_channels;
  uint setting;  // An activation, a first channel, or a head's size.
  float positive, negative;
};

layout(binding = 1) readonly buffer A { float a[]; };
layout(binding = 2) readonly buffer B { float b[]; };
layout(binding = 6) writeonly buffer Output { float y[]; };

float rotated(uint at, uint row, uint channel) {
  const uint pairs = b_channels / 2, own = channel % setting;
  if (own >= 2 * pairs) return a[at];
  const bool halves = kOperation == kRopeOfHalves, is_first = halves ? own < pairs : own % 2 == 0;
  const uint angle = row * b_channels + (halves ? own % pairs : own / 2), apart = halves ? pairs : 1;
  return a[at] * b[angle] + (is_first ? -a[at + apart] : a[at - apart]) * b[angle + pairs];
}

float element(uint at, uint row, uint channel) {
  float sum = 0;
  switch (kOperation) {
    case kActivate: return activate(setting, a[at]);
    case kScale: return a[at] * (a[at] > 0 ? positive : negative);
    case kSnake: return a[at] + squared_sine(Floats(table).at[channel] * a[at]) / (Floats(table).at[channel] + positive);
    case kAdd: return a[at] + b[at];
    case kMultiply: return a[at] * b[at];
    case kMultiplyByVector: return a[at] * b[sequence_of(space, row) * channels + channel];
    case kChannels: return a[row * a_channels + setting + channel];
    case kConcatenate:
      return channel < a_channels ? a[row * a_channels + channel] : b[row * b_channels + channel - a_channels];
    case kAddPositions: {
      const uint sequence = sequence_of(space, row);
      const uint position = first_position(space, sequence) + row - first_row(space, sequence);
      return a[at] + Floats(table).at[position * channels + channel];
    }
    case kChannelLengths:  // There is a row for each sequence.
      for (uint r = first_row(space, row); r < first_row(space, row + 1); ++r)
        sum += a[r * channels + channel] * a[r * channels + channel];
      return sqrt(sum);
    case kMixExperts: {  // a has a row for each pick, and b has the routes.
      const uint picks = b_channels / 2;
      for (uint k = 0; k < picks; ++k) sum += b[row * b_channels + picks + k] * a[(row * picks + k) * channels + channel];
      return sum;
    }
  }
  return rotated(at, row, channel);
}

void main() {
  const uint at = GROUP * kThreads + THREAD;
  if (at < rows * channels) y[at] = element(at, at / channels, at % channels);
}
