// A tiled matmul with cooperative matrices, which multiply in F16 and add in F32. Each subgroup has a block of the
// tile's fragments.
#version 460
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#include "matmul.glsl"
#include "tile.glsl"

layout(constant_id = 3) const uint kM = 16;  // A fragment's rows, outputs and columns.
layout(constant_id = 4) const uint kN = 16;
layout(constant_id = 5) const uint kK = 16;
layout(constant_id = 6) const uint kSubgroupsDown = 2;
layout(constant_id = 7) const uint kSubgroupsAcross = 2;
const uint kDown = kTile / kM / kSubgroupsDown, kAcross = kTile / kN / kSubgroupsAcross;

const uint kColumns = 2 * kRunColumns;  // Between two barriers.
const uint kStride = kColumns + 8;      // It keeps rows out of each other's banks, and 16-byte aligned.
const float kLargestF16 = 65504;

shared float16_t fetched[kThreads * kStride];  // The tile's inputs, and then its weights.
shared float results[kSubgroupsDown * kSubgroupsAcross * kM * kN];

#define Inputs coopmat<float16_t, gl_ScopeSubgroup, kM, kK, gl_MatrixUseA>
#define Weights coopmat<float16_t, gl_ScopeSubgroup, kK, kN, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, kM, kN, gl_MatrixUseAccumulator>

void main() {
  const Tile tile = own_tile();
  if (tile.rows == 0) return;
  const Source source = source_of(tile.head, row_in(tile, THREAD % kTile));
  const Address row = weight_row(tile.head, tile.first_output + THREAD % kTile);
  const uint top = gl_SubgroupID / kSubgroupsAcross * kDown * kM, left = gl_SubgroupID % kSubgroupsAcross * kAcross * kN;
  Sums sums[kDown * kAcross];
  [[unroll]] for (uint i = 0; i < kDown * kAcross; ++i) sums[i] = Sums(0);

  for (uint first = 0; first < depth; first += kColumns) {
    barrier();
    for (uint column = 0; column < kColumns; column += kRunColumns) {
      const uint run = (first + column) / kRunColumns;
      mat4 values = mat4(0);
      if (first + column < depth) values = THREAD < kTile ? inputs_at(source, run) : weights_at(row, run);
      [[unroll]] for (uint k = 0; k < kRunColumns; ++k)
        fetched[THREAD * kStride + column + k] = float16_t(clamp(values[k / 4][k % 4], -kLargestF16, kLargestF16));
    }
    barrier();
    for (uint k = 0; k < kColumns; k += kK) {
      [[unroll]] for (uint down = 0; down < kDown; ++down) {
        Inputs a;
        coopMatLoad(a, fetched, (top + down * kM) * kStride + k, kStride, gl_CooperativeMatrixLayoutRowMajor);
        [[unroll]] for (uint across = 0; across < kAcross; ++across) {
          Weights b;
          coopMatLoad(b, fetched, (kTile + left + across * kN) * kStride + k, kStride,
                      gl_CooperativeMatrixLayoutColumnMajor);
          sums[down * kAcross + across] = coopMatMulAdd(a, b, sums[down * kAcross + across]);
        }
      }
    }
  }

  const uint own = gl_SubgroupID * kM * kN;
  [[unroll]] for (uint i = 0; i < kDown * kAcross; ++i) {
    barrier();
    coopMatStore(sums[i], results, own, kN, gl_CooperativeMatrixLayoutRowMajor);
    barrier();
    for (uint at = 2 * gl_SubgroupInvocationID; at < kM * kN; at += 2 * gl_SubgroupSize) {
      const uint index = top + i / kAcross * kM + at / kN;
      if (index >= tile.rows) break;
      finish(tile.head, row_in(tile, index), tile.first_output + left + i % kAcross * kN + at % kN,
             vec2(results[own + at], results[own + at + 1]));
    }
  }
}
