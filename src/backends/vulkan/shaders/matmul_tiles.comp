// A tiled matmul in F32, which any device runs, and against which the faster ones are checked.
#version 460
#include "matmul.glsl"
#include "tile.glsl"

shared vec4 fetched[kRunColumns][kThreads / 4];  // For each column, the tile's inputs and then its weights.

void main() {
  const Tile tile = own_tile();
  if (tile.rows == 0) return;
  const Source source = source_of(tile.head, row_in(tile, THREAD % kTile));
  const Address row = weight_row(tile.head, tile.first_output + THREAD % kTile);
  vec4 sums[kOwnRows];
  [[unroll]] for (uint r = 0; r < kOwnRows; ++r) sums[r] = vec4(0);

  for (uint run = 0; run * kRunColumns < depth; ++run) {
    const mat4 values = THREAD < kTile ? inputs_at(source, run) : weights_at(row, run);
    barrier();
    [[unroll]] for (uint k = 0; k < kRunColumns; ++k) fetched[k][THREAD / 4][THREAD % 4] = values[k / 4][k % 4];
    barrier();
    [[unroll]] for (uint k = 0; k < kRunColumns; ++k) {
      const vec4 own_weights = fetched[k][(kTile + OWN_OUTPUT) / 4];
      [[unroll]] for (uint r = 0; r < kOwnRows; ++r) sums[r] += fetched[k][OWN_ROW / 4 + r / 4][r % 4] * own_weights;
    }
  }
  finish_own(tile, sums);
}
