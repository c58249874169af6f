// A workgroup's square of the output. Half of its threads fetch a row of inputs each, and half a row of weights.
const uint kTile = kThreads / 2;

struct Tile {
  uint head, first_row, rows, first_output;
};

// Neighbouring workgroups read the same weights.
Tile own_tile() {
  const uint down = ceil_div(rows, kTile), across = ceil_div(outputs, kTile);
  const uint head = GROUP / down / across, first = GROUP % down * kTile;
  const uint all_rows = kSource == kPicks ? picks[head * (rows + 1)] : rows;
  return Tile(head, first, min(all_rows - min(first, all_rows), kTile), GROUP / down % across * kTile);
}

// Beyond the last, it gives the last again.
uint row_in(Tile tile, uint index) {
  const uint row = tile.first_row + min(index, tile.rows - 1);
  return kSource == kPicks ? picks[tile.head * (rows + 1) + 1 + row] : row;
}

// Where each thread has sums of its own, they are for these many rows, and for four outputs.
const uint kOwnRows = 8;
#define OWN_ROW (THREAD / 16 * kOwnRows)
#define OWN_OUTPUT (THREAD % 16 * 4)

void finish_own(Tile tile, vec4 sums[kOwnRows]) {
  for (uint i = 0; i < 2 * kOwnRows && OWN_ROW + i / 2 < tile.rows; ++i) {
    finish(tile.head, row_in(tile, OWN_ROW + i / 2), tile.first_output + OWN_OUTPUT + i % 2 * 2,
           i % 2 == 0 ? sums[i / 2].xy : sums[i / 2].zw);
  }
}
