// Reads a row of weights, sixteen columns at a time. matrix.h has the layout of each format.
// Whoever includes it has declared `depth`, the columns of a row, and `group_columns`.

layout(constant_id = 0) const uint kFormat = 0;
const uint kF32 = 0, kBf16 = 1, kCodes4 = 2, kCodes8 = 3, kQ8_0 = 4, kQ4_0 = 5, kQ4_1 = 6, kQ5_0 = 7, kQ5_1 = 8,
           kQ2K = 9, kQ3K = 10, kQ4K = 11, kQ5K = 12, kQ6K = 13;

const uint kRunColumns = 16;

// weight = scale * code + offset, with a signed code in each byte.
struct Run {
  uvec4 codes;
  float scale;
  float offset;
};

uvec4 four(Words row, uint at) { return uvec4(row.at[at], row.at[at + 1], row.at[at + 2], row.at[at + 3]); }
uvec4 nibbles(uvec4 words, uint high) { return words >> 4 * high & 0x0F0F0F0F; }
uint field(Words row, uint first, uint width, uint index) {
  return bitfieldExtract(row.at[first + index * width / 32], int(index * width % 32), int(width));
}
// The two-byte scales of a row's blocks follow all their words.
float spare_scale(Words row, uint block, uint columns, uint words) {
  return unpackHalf2x16(field(row, ceil_div(depth, columns) * words, 16, block)).x;
}
// Sixteen bits, each moved to the fifth bit of a byte.
uvec4 fifth_bits(uint bits) { return (uvec4(bits) >> uvec4(0, 4, 8, 12) & 15) * 0x02040810 & 0x10101010; }
Run about(uvec4 codes, float scale, float middle) { return Run(codes, scale, -middle * scale); }

Run grouped_run(Words row, uint run) {
  const uint words = kFormat == kCodes4 ? 2 : 4;
  const uint factors = ceil_div(depth, kRunColumns) * words + run * kRunColumns / group_columns * 2;
  const uvec4 codes = kFormat == kCodes8 ? FourWords(row).at[run]
                                         : uvec2(row.at[2 * run], row.at[2 * run + 1]).xxyy >> uvec4(0, 4, 0, 4) & 0x0F0F0F0F;
  return Run(codes, uintBitsToFloat(row.at[factors]), uintBitsToFloat(row.at[factors + 1]));
}

// GGUF's blocks of 32 columns.
Run small_block_run(Words row, uint block, uint part) {
  if (kFormat == kQ8_0) return Run(FourWords(row).at[2 * block + part], spare_scale(row, block, 32, 8), 0);
  if (kFormat == kQ4_0) return about(nibbles(FourWords(row).at[block], part), spare_scale(row, block, 32, 4), 8);
  const uint words = kFormat == kQ5_1 ? 6 : 5;
  const uint at = block * words;
  uvec4 codes = nibbles(four(row, at + words - 4), part);
  if (kFormat != kQ4_1) codes |= fifth_bits(row.at[at + words - 5] >> 16 * part);
  if (kFormat == kQ5_0) return about(codes, spare_scale(row, block, 32, words), 16);
  const vec2 factors = unpackHalf2x16(row.at[at]);
  return Run(codes, factors.x, factors.y);
}

// In the K types, 32 bytes hold two bits each of 128 columns.
uvec4 two_bits(Words row, uint first, uint part) {
  return four(row, first + part / 8 * 8 + part % 2 * 4) >> part / 2 % 4 * 2 & 0x03030303;
}

// GGUF's blocks of 256 columns.
Run large_block_run(Words row, uint block, uint part) {
  if (kFormat == kQ2K) {
    const uint at = block * 21;
    const vec2 factors = unpackHalf2x16(row.at[at + 20]);
    const uint steps = field(row, at, 8, part);
    return Run(two_bits(row, at + 4, part), factors.x * (steps & 15), -factors.y * (steps >> 4));
  }
  if (kFormat == kQ3K) {
    const uint at = block * 27;
    const uint low = field(row, at + 24, 8, part % 8) >> part / 8 * 4 & 15;
    const uint high = field(row, at + 26, 8, part % 4) >> part / 4 * 2 & 3;
    const uvec4 third = four(row, at + part % 2 * 4) >> part / 2 & 0x01010101;
    return about(two_bits(row, at + 8, part) | third << 2,
                 spare_scale(row, block, 256, 27) * (int(low | high << 4) - 32), 4);
  }
  if (kFormat == kQ6K) {
    const uint at = block * 52;
    const uvec4 low = nibbles(FourWords(row).at[at / 4 + part / 8 * 4 + part % 4], part / 4 % 2);
    const int steps = bitfieldExtract(int(row.at[at + 48 + part / 4]), int(part % 4 * 8), 8);
    return about(low | two_bits(row, at + 32, part) << 4, spare_scale(row, block, 256, 52) * steps, 32);
  }
  FourWords quads = FourWords(row);
  const uint at = block * (kFormat == kQ4K ? 9 : 11);
  const uint group = part / 2;
  const uvec4 head = quads.at[at];
  const uvec3 bytes = head.yzw >> group % 4 * 8 & 255;
  const uvec2 steps = group < 4 ? bytes.xy & 63 : uvec2(bytes.z & 15, bytes.z >> 4) | bytes.xy >> 6 << 4;
  uvec4 codes = nibbles(quads.at[at + (kFormat == kQ4K ? 1 : 3) + part / 4 * 2 + part % 2], group % 2);
  if (kFormat == kQ5K) codes |= (quads.at[at + 1 + part % 2] >> group & 0x01010101) << 4;
  const vec2 factors = unpackHalf2x16(head.x) * steps;
  return Run(codes, factors.x, -factors.y);
}

Run run_at(Address row, uint run) {
  if (kFormat <= kCodes8) return grouped_run(Words(row), run);
  if (kFormat <= kQ5_1) return small_block_run(Words(row), run / 2, run % 2);
  return large_block_run(Words(row), run / 16, run % 16);
}

// A column of the result holds four weights.
mat4 weights_at(Address row, uint run) {
  mat4 weights;
  if (kFormat == kF32) {
    [[unroll]] for (uint i = 0; i < 4; ++i) weights[i] = uintBitsToFloat(FourWords(row).at[4 * run + i]);
  } else if (kFormat == kBf16) {
    const uvec4 first = FourWords(row).at[2 * run], second = FourWords(row).at[2 * run + 1];
    weights = mat4(from_bf16(first.xy), from_bf16(first.zw), from_bf16(second.xy), from_bf16(second.zw));
  } else {
    const Run found = run_at(row, run);
    [[unroll]] for (uint i = 0; i < 4; ++i)
      weights[i] = found.scale * vec4(ivec4(found.codes[i]) << ivec4(24, 16, 8, 0) >> 24) + found.offset;
  }
  return weights;
}
