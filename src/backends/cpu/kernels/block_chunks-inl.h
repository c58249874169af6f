// Many rows times GGUF's blocks. That is bound by arithmetic, so blocks are unpacked once for all the rows.
#if defined(GLOAM_BLOCK_CHUNKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_BLOCK_CHUNKS_INL_H
#undef GLOAM_BLOCK_CHUNKS_INL_H
#else
#define GLOAM_BLOCK_CHUNKS_INL_H
#endif

#include <algorithm>
#include <bit>

#include "backends/cpu/kernels/packed_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

// Unrolled loops are most of these kernels' time to compile, so the slowest instruction set goes without them.
inline constexpr bool kUnrolls = HWY_TARGET != HWY_SSE2;

inline constexpr Index kChunkColumns = 256;
inline constexpr int kChunkVectors = 2;
inline constexpr int kFetchesPerGroup = 4;

// A block of several groups keeps two sets of sums, the group's and its own. With more rows, AVX-512 would spill them.
// Winograd's inner product also needs registers for its additions.
constexpr int chunk_rows(BlockShape shape, bool by_winograd) {
  if (kLanes != 16 || shape.groups() == 1) return kTileRows;
  return shape.group == 16 || by_winograd ? 4 : 6;
}

// So many columns of a strip, unpacked once for all the rows. It stays in the first-level cache.
struct alignas(64) Chunk {
  std::uint32_t codes[kChunkColumns / 4][kStripWidth];
  std::uint32_t steps[kChunkColumns / 16][kStripWidth];
  float minimums[kChunkColumns / 16][kStripWidth];
  float scales[kChunkColumns / 32][kStripWidth];
  std::int32_t starts[kStripWidth];  // Minus the weights' terms of Winograd's inner product, whose blocks fill a chunk.
};

template <BlockShape Shape, bool ByWinograd>
struct UnpackedBlock {
  static constexpr bool kIsForWinograd = ByWinograd;

  const Chunk& chunk;
  Index index;
  Index lane;
  const std::byte*& upcoming;  // What the tiles fetch for later.
  Index upcoming_per_group;

  HWY_INLINE Index at(int vector) const { return lane + vector * kLanes; }
  HWY_INLINE Floats scale(int vector) const { return hn::Load(kF32, chunk.scales[index] + at(vector)); }
  HWY_INLINE Ints start(int vector) const { return hn::Load(kI32, chunk.starts + at(vector)); }
  HWY_INLINE Words steps(int group, int vector) const { return hn::Load(kU32, chunk.steps[group] + at(vector)); }
  HWY_INLINE Floats minimum(int group, int vector) const {
    return hn::Load(kF32, chunk.minimums[index * Shape.groups() + group] + at(vector));
  }
  HWY_INLINE Octet codes(Index octet, int vector) const {
    const auto* quads = chunk.codes + index * (Shape.columns / 4) + 2 * octet;
    return {hn::Load(kU32, quads[0] + at(vector)), hn::Load(kU32, quads[1] + at(vector))};
  }
  HWY_INLINE void prefetch(int /*group*/) const {
    for (int fetch = 0; fetch < kFetchesPerGroup; ++fetch)
      __builtin_prefetch(upcoming + fetch * upcoming_per_group / kFetchesPerGroup, 0, /*second level*/ 2);
    upcoming += upcoming_per_group;
  }
};

template <std::size_t I, bool ForWinograd>
HWY_NOINLINE void unpack(const std::byte* HWY_RESTRICT bytes, Index blocks, bool fetches_ahead,
                         Chunk& HWY_RESTRICT chunk) {
  constexpr BlockShape kShape = kBlockTypes[I].shape;
  static_assert(!ForWinograd || kShape.columns == kChunkColumns);
  constexpr int kUnrolledGroups = kUnrolls ? kShape.groups() : 1;
  for (Index index = 0; index < blocks; ++index, bytes += PackedBlock<I>::kBytes) {
#pragma GCC unroll 1
    for (Index lane = 0; lane < kStripWidth; lane += kLanes) {
      const PackedBlock<I> block(bytes, lane);
      hn::Store(block.scale(0), kF32, chunk.scales[index] + lane);
      Ints start = hn::Zero(kI32);
#pragma GCC unroll kUnrolledGroups
      for (int group = 0; group < kShape.groups(); ++group) {
        if (fetches_ahead) block.prefetch(group);
        const Words steps = block.steps(group, 0);
        hn::Store(steps, kU32, chunk.steps[group] + lane);
        if (kShape.has_minimums)
          hn::Store(block.minimum(group, 0), kF32, chunk.minimums[index * kShape.groups() + group] + lane);
        Ints term = hn::Zero(kI32);
#pragma GCC unroll 4
        for (int part = 0; part < kShape.group / 8; ++part) {
          const int octet = group * (kShape.group / 8) + part;
          auto* quads = chunk.codes + index * (kShape.columns / 4) + Index{2} * octet;
          auto [first, second] = block.codes(octet, 0);
          if constexpr (ForWinograd) winograd::prepare_codes(first, second, term);
          hn::Store(first, kU32, quads[0] + lane);
          hn::Store(second, kU32, quads[1] + lane);
        }
        if constexpr (ForWinograd) {
          start = hn::Sub(start, hn::Mul(term, hn::BitCast(kI32, steps)));
          keep_in_register(start);
        }
      }
      if (ForWinograd) hn::Store(start, kI32, chunk.starts + lane);
    }
  }
}

// Adds the products of a chunk, which starts at `column`, to the tile's sums. The first chunk sets them.
template <BlockShape Shape, bool ByWinograd, int Rows>
HWY_NOINLINE void multiply_chunk(Tile tile, Index rows, const Chunk& chunk, Index column) {
  const Index blocks =
      Shape.columns == kChunkColumns ? 1 : std::min(kChunkColumns, tile.depth - column) / Shape.columns;
  for (; rows >= Rows; rows -= Rows, tile.inputs += Rows * tile.input_stride, tile.sums += Rows * tile.sum_stride) {
#pragma GCC unroll 1
    for (Index lane = 0; lane < kStripWidth; lane += kChunkVectors * kLanes) {
      update_sums<Rows, kChunkVectors>(
          tile.sums + lane, tile.sum_stride, /*afresh=*/column == 0,
          [&](auto& totals) HWY_ATTR __attribute__((always_inline)) {
            for (Index index = 0; index < blocks; ++index) {
              add_block<Shape, kShortLoopColumns>(
                  UnpackedBlock<Shape, ByWinograd>{chunk, index, lane, tile.upcoming, tile.upcoming_per_group},
                  BlockInputs::at(Shape, tile.inputs, tile.depth, column + index * Shape.columns), tile.input_stride,
                  totals);
            }
          });
    }
  }
  if constexpr (Rows > 1) {
    if (rows > 0) multiply_chunk<Shape, ByWinograd, std::bit_floor(Rows - 1U)>(tile, rows, chunk, column);
  }
}

template <std::size_t I, bool ByWinograd = false>
void multiply_by_chunks(Tile tile, Index rows) {
  constexpr BlockShape kShape = kBlockTypes[I].shape;
  if constexpr (winograd::suits(kShape) && !ByWinograd) {
    if (winograd::is_used(kShape) && rows >= winograd::kFewestRows) return multiply_by_chunks<I, true>(tile, rows);
  }
  constexpr int kRows = chunk_rows(kShape, ByWinograd);
  constexpr Index kBytes = kChunkColumns / kShape.columns * PackedBlock<I>::kBytes;
  // The tiles fetch the chunk after the next over the whole of their work, unless they are too few for its lines. A
  // caller that names upcoming bytes has its strip in the cache already, and those bytes are fetched instead.
  const std::byte* ahead = tile.upcoming != nullptr ? tile.upcoming : tile.strip + 2 * kBytes;
  const Index fetches =
      ceil_div(rows, kRows) * kStripWidth / (kChunkVectors * kLanes) * kChunkColumns / kShape.group * kFetchesPerGroup;
  tile.upcoming_per_group = ceil_div(kBytes, fetches) * kFetchesPerGroup;
  Chunk chunk;
  for (Index column = 0; column < tile.depth; column += kChunkColumns, tile.strip += kBytes, ahead += kBytes) {
    unpack<I, ByWinograd>(tile.strip, std::min(kChunkColumns, tile.depth - column) / kShape.columns,
                          /*fetches_ahead=*/fetches * 64 < kBytes, chunk);
    tile.upcoming = ahead;
    multiply_chunk<kShape, ByWinograd, kRows>(tile, rows, chunk, column);
  }
}

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
