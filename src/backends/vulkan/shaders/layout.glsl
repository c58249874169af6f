// Where each sequence's rows lie, as Frame writes it: the number of sequences, and then for each row space the first
// row of each sequence, the end of the last, and the position of each first row.
layout(binding = 0) readonly buffer Layout { uint sequences; uint starts[]; };

uint first_row(uint space, uint sequence) { return starts[space * (2 * sequences + 1) + sequence]; }
uint rows_of(uint space, uint sequence) { return first_row(space, sequence + 1) - first_row(space, sequence); }
uint first_position(uint space, uint sequence) { return first_row(space, sequences + 1 + sequence); }

uint sequence_of(uint space, uint row) {
  uint low = 0;
  for (uint end = sequences; low + 1 < end;) {
    const uint middle = (low + end) / 2;
    if (first_row(space, middle) <= row) low = middle; else end = middle;
  }
  return low;
}
