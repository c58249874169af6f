// A tiled matmul with integer dot products. Inputs are quantized as they are fetched, with a scale for every sixteen.
#version 460
#extension GL_EXT_integer_dot_product : require
#include "matmul.glsl"
#include "tile.glsl"

const uint kRuns = 4;  // Between two barriers.

shared ivec4 codes[kRuns][kThreads];  // The tile's inputs, and then its weights.
shared vec2 factors[kRuns][kThreads];

// Its offset is the sum of the inputs, which the weights' offsets multiply.
Run quantized(mat4 inputs) {
  const vec4 sizes = max(max(abs(inputs[0]), abs(inputs[1])), max(abs(inputs[2]), abs(inputs[3])));
  const float scale = max(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)), 1e-30) / 127;
  Run run = Run(uvec4(0), scale, 0);
  [[unroll]] for (uint i = 0; i < 4; ++i) {
    const vec4 levels = round(inputs[i] / scale);
    const uvec4 bytes = (uvec4(ivec4(levels)) & 255) << uvec4(0, 8, 16, 24);
    run.codes[i] = bytes.x | bytes.y | bytes.z | bytes.w;
    run.offset += dot(levels, vec4(scale));
  }
  return run;
}

void main() {
  const Tile tile = own_tile();
  if (tile.rows == 0) return;
  const Source source = source_of(tile.head, row_in(tile, THREAD % kTile));
  const Address row = weight_row(tile.head, tile.first_output + THREAD % kTile);
  const uint runs = ceil_div(depth, kRunColumns);
  vec4 sums[kOwnRows];
  [[unroll]] for (uint r = 0; r < kOwnRows; ++r) sums[r] = vec4(0);

  for (uint first = 0; first < runs; first += kRuns) {
    const uint count = min(kRuns, runs - first);
    barrier();
    for (uint k = 0; k < count; ++k) {
      const Run run = THREAD < kTile ? quantized(inputs_at(source, first + k)) : run_at(row, first + k);
      codes[k][THREAD] = ivec4(run.codes);
      factors[k][THREAD] = vec2(run.scale, run.offset);
    }
    barrier();
    for (uint k = 0; k < count; ++k) {
      [[unroll]] for (uint c = 0; c < 4; ++c) {
        const ivec4 w = codes[k][kTile + OWN_OUTPUT + c];
        const vec2 own_factors = factors[k][kTile + OWN_OUTPUT + c];
        [[unroll]] for (uint r = 0; r < kOwnRows; ++r) {
          const ivec4 a = codes[k][OWN_ROW + r];
          const int sum = dotPacked4x8EXT(a.x, w.x) + dotPacked4x8EXT(a.y, w.y) + dotPacked4x8EXT(a.z, w.z) +
                          dotPacked4x8EXT(a.w, w.w);
          sums[r][c] += dot(own_factors * factors[k][OWN_ROW + r], vec2(sum, 1));
        }
      }
    }
  }
  finish_own(tile, sums);
}
