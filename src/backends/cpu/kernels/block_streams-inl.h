// A row or two times GGUF's blocks. That is bound by memory, so blocks are unpacked in registers as they arrive.
#if defined(GLOAM_BLOCK_STREAMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_BLOCK_STREAMS_INL_H
#undef GLOAM_BLOCK_STREAMS_INL_H
#else
#define GLOAM_BLOCK_STREAMS_INL_H
#endif

#include <array>

#include "backends/cpu/kernels/blocks.h"
#include "backends/cpu/kernels/packed_block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

// Sets the tile's sums to the products of one strip.
template <std::size_t I, int Rows>
HWY_NOINLINE void multiply_rows(const Tile& tile) {
  constexpr BlockShape kShape = kBlockTypes[I].shape;
  const std::byte* bytes = tile.strip;
  for (Index column = 0; column < tile.depth; column += kShape.columns, bytes += PackedBlock<I>::kBytes) {
#pragma GCC unroll 1
    for (Index lane = 0; lane < kStripWidth; lane += kLanes) {
      update_sums<Rows, 1>(tile.sums + lane, tile.sum_stride, /*afresh=*/column == 0,
                           [&](auto& totals) HWY_ATTR __attribute__((always_inline)) {
                             add_block<kShape, kShape.columns>(PackedBlock<I>(bytes, lane),
                                                               BlockInputs::at(kShape, tile.inputs, tile.depth, column),
                                                               tile.input_stride, totals);
                           });
    }
  }
}

// One block of all of a strip's vectors. Each step of the work on it fetches a share of what one of the streams needs
// next, so that all of them are read at an even pace.
template <std::size_t I>
struct StreamedBlock {
  static constexpr BlockShape kShape = kBlockTypes[I].shape;
  static constexpr int kOctets = kShape.columns / 8;
  static constexpr int kSteps = kOctets + (kShape.has_minimums ? kShape.groups() / kMostStreams * kMostStreams : 0);
  static constexpr Index kShare = ceil_div(PackedBlock<I>::kBytes, kSteps);

  HWY_INLINE PackedBlock<I> of(int vector) const { return {bytes, vector * kLanes}; }
  HWY_INLINE Floats scale(int vector) const { return of(vector).scale(0); }
  HWY_INLINE Words steps(int group, int vector) const { return of(vector).steps(group, 0); }
  HWY_INLINE Floats minimum(int group, int vector) const {
    if (vector == 0 && kSteps > kOctets) fetch_share(kOctets + group);
    return of(vector).minimum(group, 0);
  }
  HWY_INLINE Octet codes(int octet, int vector) const {
    if (vector == 0) fetch_share(octet);
    return of(vector).codes(octet, 0);
  }
  HWY_INLINE void prefetch(int /*group*/) const {}  // A whole group's lines at once would stall the arithmetic.

  HWY_INLINE void fetch_share(int step) const {
    prefetch_lines<Cache::kFirst>(ahead + starts[step % kMostStreams] + step / kMostStreams * pace, kShare);
  }

  const std::byte* bytes;
  const std::byte* ahead;
  std::array<Index, kMostStreams> starts;  // Of the first steps' shares, from `ahead`.
  Index pace;                              // From each of those to the next of its stream.
};

// The same for `streams` runs of `strips` strips each, which lie one after another.
template <std::size_t I, int Rows>
HWY_NOINLINE void multiply_streams(const Tile tile, Index streams, Index strips) {
  constexpr BlockShape kShape = kBlockTypes[I].shape;
  constexpr Index kBytes = PackedBlock<I>::kBytes;
  constexpr int kVectors = kStripWidth / kLanes;
  const Index stream_bytes = strips * tile.depth / kShape.columns * kBytes;
  // While one stream has its turn, each is fetched `lead` bytes further. So each runs that far behind the one before.
  const Index lead = kBytes / streams;
  StreamedBlock<I> block{.ahead = tile.strip + kBytes - lead + kPrefetchBytes / streams,
                         .pace = kMostStreams / streams * StreamedBlock<I>::kShare};
  for (Index step = 0; step < kMostStreams; ++step)
    block.starts[step] = step % streams * (stream_bytes - lead) + step / streams * StreamedBlock<I>::kShare;

  const std::byte* bytes = tile.strip;
  for (Index strip = 0; strip < strips; ++strip) {
    for (Index column = 0; column < tile.depth; column += kShape.columns, bytes += kBytes) {
      const BlockInputs inputs = BlockInputs::at(kShape, tile.inputs, tile.depth, column);
#pragma GCC unroll 1
      for (Index stream = 0; stream < streams; ++stream, block.ahead += lead) {
        float* sums = tile.sums + (stream * strips + strip) * kStripWidth;
        block.bytes = bytes + stream * stream_bytes;
        update_sums<Rows, kVectors>(sums, tile.sum_stride, /*afresh=*/column == 0,
                                    [&](auto& totals) HWY_ATTR __attribute__((always_inline)) {
                                      add_block<kShape, kShortLoopColumns>(block, inputs, tile.input_stride, totals);
                                    });
      }
    }
  }
}

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
