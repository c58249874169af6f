#include "backends/cpu/kernels/blocks.h"

#include <cstring>
#include <vector>

#include "backends/cpu/kernels/dot_products.h"
#include "weights/codebooks.h"

// Zen 4's own target adds only BF16, which is of no use here.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (GLOAM_UNUSED_TARGETS | HWY_AVX3_ZEN4)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/blocks.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/block_tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {
namespace {

// One block of each of a vector's worth of rows, from `lane` on.
struct Block {
  const std::byte* bytes;
  Index lane;
  Index words;
  Index spare_bytes;

  HWY_INLINE Words operator[](Index index) const {
    return hn::LoadU(kU32, reinterpret_cast<const std::uint32_t*>(bytes + index * kStripStepBytes) + lane);
  }
  template <class T>
  HWY_INLINE Words spare_as() const {
    const auto* spares = reinterpret_cast<const T*>(bytes + words * kStripStepBytes);
    return hn::PromoteTo(kU32, hn::LoadU(hn::Rebind<T, decltype(kU32)>(), spares + lane));
  }
  HWY_INLINE Words spare() const { return spare_bytes == 1 ? spare_as<std::uint8_t>() : spare_as<std::uint16_t>(); }
};

HWY_INLINE Words word(std::uint32_t value) { return hn::Set(kU32, value); }
HWY_INLINE Words bits(Words words, int shift, std::uint32_t mask) {
  return hn::ShiftRightSame(words, shift) & word(mask);
}
HWY_INLINE Words shifted_left(Words words, int shift) { return hn::ShiftLeftSame(words, shift); }
HWY_INLINE Words signed_byte(Words words, int byte) {
  return hn::BitCast(kU32, hn::ShiftRight<24>(hn::BitCast(kI32, shifted_left(words, 24 - 8 * byte))));
}
HWY_INLINE Floats floats_of(Words words) { return hn::ConvertTo(kF32, hn::BitCast(kI32, words)); }
HWY_INLINE Floats as_floats(Words words) { return hn::BitCast(kF32, words); }
HWY_INLINE Words gather(const std::uint32_t* codebook, Words index) {
  return hn::GatherIndex(kU32, codebook, hn::BitCast(kI32, index));
}
HWY_INLINE Words look_up(const std::array<std::uint8_t, 16>& table, Words indices) {
  return hn::BitCast(kU32, hn::TableLookupBytes(hn::LoadDup128(kU8, table.data()), hn::BitCast(kU8, indices)));
}

#include "weights/block_formats-inl.h"

constexpr Index kBlockPrefetchBytes = 4096;

// Unrolled loops are most of this file's time to compile, so the slowest instruction set goes without them.
constexpr bool kUnrolls = HWY_TARGET != HWY_SSE2;

// A vector's blocks, unpacked in registers as they are used.
template <std::size_t I>
struct PackedBlock {
  using Of = Format<kBlockTypes[I].element>;
  static constexpr BlockShape kShape = kBlockTypes[I].shape;
  static constexpr Index kBytes = kStripWidth * kBlockTypes[I].bytes;

  HWY_INLINE PackedBlock(const std::byte* bytes, Index lane)
      : block{bytes, lane, kBlockTypes[I].words(), kBlockTypes[I].spare_bytes()} {}

  HWY_INLINE Floats scale(int /*vector*/) const { return Of::scale(block); }
  HWY_INLINE Words steps(int group, int /*vector*/) const { return tile_steps<kShape>(Of::steps(block, group)); }
  HWY_INLINE Floats minimum(int group, int /*vector*/) const { return Of::minimum(block, group); }
  HWY_INLINE Octet codes(int octet, int /*vector*/) const { return Of::codes(block, octet); }

  // Each group of each vector fetches its share of what follows, so memory is read in order and at an even pace.
  HWY_INLINE void prefetch(int group) const {
    asm volatile("" ::: "memory");  // Loading a word again is cheaper than spilling it for a later group.
    constexpr Index kShare = kBytes * kLanes / kStripWidth;
    constexpr Index kLines = (kShare + 63) / 64;
    const std::byte* ahead = block.bytes + std::max(kBytes, kBlockPrefetchBytes) + block.lane / kLanes * kShare;
    for (Index line = group * kLines / kShape.groups(); line < (group + 1) * kLines / kShape.groups(); ++line)
      __builtin_prefetch(ahead + line * 64);
  }

  Block block;
};

// One block of all of a strip's vectors, for a single row. Its bytes are then used in order and at an even pace.
template <std::size_t I>
struct WholeBlock {
  const std::byte* bytes;

  HWY_INLINE PackedBlock<I> of(int vector) const { return {bytes, vector * kLanes}; }
  HWY_INLINE Floats scale(int vector) const { return of(vector).scale(0); }
  HWY_INLINE Words steps(int group, int vector) const { return of(vector).steps(group, 0); }
  HWY_INLINE Floats minimum(int group, int vector) const { return of(vector).minimum(group, 0); }
  HWY_INLINE Octet codes(int octet, int vector) const {
    if (vector == 0) fetch_share(octet);
    return of(vector).codes(octet, 0);
  }
  HWY_INLINE void prefetch(int /*group*/) const {}  // A whole group's lines at once would stall the arithmetic.

  // Memory serves several pages side by side faster than one after another. So each of four streams, a page apart,
  // fetches its own quarter of every block.
  HWY_INLINE void fetch_share(int octet) const {
    asm volatile("" ::: "memory");  // As in PackedBlock.
    constexpr Index kStreams = 4;
    constexpr Index kBytes = PackedBlock<I>::kBytes;
    constexpr Index kApart = (kBlockPrefetchBytes + kBytes - 1) / kBytes * kBytes;
    constexpr Index kLines = kStreams * ((kBytes / kStreams + 63) / 64);
    constexpr Index kOctets = PackedBlock<I>::kShape.columns / 8;
    const std::byte* ahead = bytes + kBlockPrefetchBytes / 2;
    for (Index line = octet * kLines / kOctets; line < (octet + 1) * kLines / kOctets; ++line) {
      const Index stream = line % kStreams;
      __builtin_prefetch(ahead + stream * kApart + (kStreams - 1 - stream) * kBytes / kStreams + line / kStreams * 64);
    }
  }
};

constexpr Index kChunkColumns = 256;

// So many columns of a strip, unpacked once for all the rows. It stays in the first-level cache.
struct alignas(64) Chunk {
  std::uint32_t codes[kChunkColumns / 4][kStripWidth];
  std::uint32_t steps[kChunkColumns / 16][kStripWidth];
  float minimums[kChunkColumns / 16][kStripWidth];
  float scales[kChunkColumns / 32][kStripWidth];
};

template <BlockShape Shape>
struct UnpackedBlock {
  const Chunk& chunk;
  Index index;
  Index lane;
  const std::byte*& upcoming;  // The strip's next chunk, which the first tiles fetch.
  const std::byte* upcoming_end;

  HWY_INLINE Index at(int vector) const { return lane + vector * kLanes; }
  HWY_INLINE Floats scale(int vector) const { return hn::Load(kF32, chunk.scales[index] + at(vector)); }
  HWY_INLINE Words steps(int group, int vector) const { return hn::Load(kU32, chunk.steps[group] + at(vector)); }
  HWY_INLINE Floats minimum(int group, int vector) const {
    return hn::Load(kF32, chunk.minimums[index * Shape.groups() + group] + at(vector));
  }
  HWY_INLINE Octet codes(Index octet, int vector) const {
    const auto* quads = chunk.codes + index * (Shape.columns / 4) + 2 * octet;
    return {hn::Load(kU32, quads[0] + at(vector)), hn::Load(kU32, quads[1] + at(vector))};
  }
  HWY_INLINE void prefetch(int /*group*/) const {
    if (upcoming >= upcoming_end) return;
    for (int line = 0; line < 4; ++line, upcoming += 64) __builtin_prefetch(upcoming, 0, /*second level*/ 2);
  }
};

template <std::size_t I>
HWY_NOINLINE void unpack(const std::byte* HWY_RESTRICT bytes, Index blocks, Chunk& HWY_RESTRICT chunk) {
  constexpr BlockShape kShape = kBlockTypes[I].shape;
  constexpr int kUnrolledGroups = kUnrolls ? kShape.groups() : 1;
  for (Index index = 0; index < blocks; ++index, bytes += PackedBlock<I>::kBytes) {
#pragma GCC unroll 1
    for (Index lane = 0; lane < kStripWidth; lane += kLanes) {
      const PackedBlock<I> block(bytes, lane);
      hn::Store(block.scale(0), kF32, chunk.scales[index] + lane);
#pragma GCC unroll kUnrolledGroups
      for (int group = 0; group < kShape.groups(); ++group) {
        block.prefetch(group);
        hn::Store(block.steps(group, 0), kU32, chunk.steps[group] + lane);
        if (kShape.has_minimums)
          hn::Store(block.minimum(group, 0), kF32, chunk.minimums[index * kShape.groups() + group] + lane);
#pragma GCC unroll 4
        for (int part = 0; part < kShape.group / 8; ++part) {
          const int octet = group * (kShape.group / 8) + part;
          auto* quads = chunk.codes + index * (kShape.columns / 4) + Index{2} * octet;
          const auto [first, second] = block.codes(octet, 0);
          hn::Store(first, kU32, quads[0] + lane);
          hn::Store(second, kU32, quads[1] + lane);
        }
      }
    }
  }
}

// Adds the products of a chunk, which starts at `column`, to the tile's sums.
template <BlockShape Shape, int Rows>
HWY_NOINLINE void multiply_chunk(Tile tile, Index rows, const Chunk& chunk, Index column) {
  constexpr int kVectors = 2;
  const Index blocks =
      Shape.columns == kChunkColumns ? 1 : std::min(kChunkColumns, tile.depth - column) / Shape.columns;
  const std::byte* upcoming = tile.upcoming;
  const std::byte* const upcoming_end = upcoming + tile.upcoming_per_tile;
  for (; rows >= Rows; rows -= Rows, tile.inputs += Rows * tile.input_stride, tile.sums += Rows * tile.sum_stride) {
#pragma GCC unroll 1
    for (Index lane = 0; lane < kStripWidth; lane += kVectors * kLanes) {
      Floats totals[Rows][kVectors];
      for (int r = 0; r < Rows; ++r) {
        for (int v = 0; v < kVectors; ++v)
          totals[r][v] = hn::LoadU(kF32, tile.sums + r * tile.sum_stride + lane + v * kLanes);
      }
      for (Index index = 0; index < blocks; ++index) {
        add_block<Shape, /*Unrolled=*/false>(
            UnpackedBlock<Shape>{chunk, index, lane, upcoming, upcoming_end},
            BlockInputs::at(Shape, tile.inputs, tile.depth, column + index * Shape.columns), tile.input_stride, totals);
      }
      for (int r = 0; r < Rows; ++r) {
        for (int v = 0; v < kVectors; ++v)
          hn::StoreU(totals[r][v], kF32, tile.sums + r * tile.sum_stride + lane + v * kLanes);
      }
    }
  }
  if constexpr (Rows > 1) {
    if (rows > 0) multiply_chunk<Shape, Rows / 2>(tile, rows, chunk, column);
  }
}

// A row or two are a stream from memory, and have no use for a chunk.
template <std::size_t I, int Rows>
HWY_NOINLINE void multiply_rows(const Tile& tile) {
  constexpr BlockShape kShape = kBlockTypes[I].shape;
  const std::byte* bytes = tile.strip;
  for (Index column = 0; column < tile.depth; column += kShape.columns, bytes += PackedBlock<I>::kBytes) {
#pragma GCC unroll 1
    for (Index lane = 0; lane < kStripWidth; lane += kLanes) {
      Floats totals[Rows][1];
      for (int r = 0; r < Rows; ++r) totals[r][0] = hn::LoadU(kF32, tile.sums + r * tile.sum_stride + lane);
      add_block<kShape, /*Unrolled=*/true>(PackedBlock<I>(bytes, lane),
                                           BlockInputs::at(kShape, tile.inputs, tile.depth, column), tile.input_stride,
                                           totals);
      for (int r = 0; r < Rows; ++r) hn::StoreU(totals[r][0], kF32, tile.sums + r * tile.sum_stride + lane);
    }
  }
}

template <std::size_t I>
HWY_NOINLINE void multiply_row_by_whole_blocks(const Tile& tile) {
  constexpr BlockShape kShape = kBlockTypes[I].shape;
  Floats totals[1][kStripWidth / kLanes];
  for (Floats& total : totals[0]) total = hn::Zero(kF32);
  const std::byte* bytes = tile.strip;
  for (Index column = 0; column < tile.depth; column += kShape.columns, bytes += PackedBlock<I>::kBytes) {
    add_block<kShape, /*Unrolled=*/true>(WholeBlock<I>{bytes}, BlockInputs::at(kShape, tile.inputs, tile.depth, column),
                                         tile.input_stride, totals);
  }
  for (Index v = 0; v < kStripWidth / kLanes; ++v) hn::StoreU(totals[0][v], kF32, tile.sums + v * kLanes);
}

template <std::size_t I>
void multiply_block_strip(Tile tile, Index rows) {
  constexpr BlockShape kShape = kBlockTypes[I].shape;
  for (Index r = 0; r < rows; ++r) std::fill_n(tile.sums + r * tile.sum_stride, kStripWidth, 0.0F);
  // Small blocks are read in order as it is, and several streams slow them.
  if constexpr (HWY_TARGET == HWY_AVX2 && kShape.columns == kChunkColumns &&
                !Format<kBlockTypes[I].element>::kHasCodebook) {
    if (rows == 1) return multiply_row_by_whole_blocks<I>(tile);
  } else if constexpr (kUnrolls) {
    if (rows == 1) return multiply_rows<I, 1>(tile);
  }
  if constexpr (kUnrolls && !Format<kBlockTypes[I].element>::kHasCodebook) {
    if (rows == 2) return multiply_rows<I, 2>(tile);
  }
  Chunk chunk;
  tile.upcoming_per_tile = kChunkColumns / kShape.columns * PackedBlock<I>::kBytes;
  for (Index column = 0; column < tile.depth; column += kChunkColumns, tile.strip = tile.upcoming) {
    unpack<I>(tile.strip, std::min(kChunkColumns, tile.depth - column) / kShape.columns, chunk);
    tile.upcoming = tile.strip + tile.upcoming_per_tile;
    multiply_chunk<kShape, kTileRows>(tile, rows, chunk, column);
  }
}

void multiply_blocks(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
                     Index strip_count, float* sums, Index sum_stride) {
  if constexpr (kHandsOnToDotProducts) {
    if (dot_products::is_used())
      return dot_products::multiply_blocks(layout, prepared, rows, strips, strip_count, sums, sum_stride);
  }
  Tile tile{prepared, layout.term_bytes(), strips, layout.depth(), sums, sum_stride};
  for (Index strip = 0; strip < strip_count; ++strip, tile.strip += layout.strip_bytes(), tile.sums += kStripWidth)
    visit_block_type(*layout.blocks, [&]<std::size_t I>() { multiply_block_strip<I>(tile, rows); });
}

template <BlockShape Shape>
void add_sums(std::byte* prepared, Index depth) {
  constexpr int kRun = Shape.has_minimums ? Shape.group : run_of(Shape);
  if (!Shape.has_minimums && !needs_start(Shape)) return;
  const auto* codes = reinterpret_cast<const std::int8_t*>(prepared);
  const auto* scales = reinterpret_cast<const float*>(prepared + depth);
  auto* out = reinterpret_cast<std::uint32_t*>(prepared + depth) + depth / Shape.columns;
  for (Index column = 0; column < depth; column += kRun) {
    int low = 0;  // Of the first two inputs of each four, which have the low half of a narrow sum.
    int high = 0;
    for (Index k = column; k < column + kRun; k += 4) {
      low += codes[k] + codes[k + 1];
      high += codes[k + 2] + codes[k + 3];
    }
    const auto start = [](int sum) { return static_cast<std::uint32_t>(-Shape.middle * sum); };
    *out++ = Shape.has_minimums
                 ? std::bit_cast<std::uint32_t>(scales[column / Shape.columns] * static_cast<float>(low + high))
             : sums_narrow(Shape) ? (start(low) & 0xFFFF) | start(high) << 16
                                  : start(low + high);
  }
}

void add_block_sums(const StripLayout& layout, std::byte* prepared) {
  if constexpr (kHandsOnToDotProducts) {
    if (dot_products::is_used()) return dot_products::add_block_sums(layout, prepared);
  }
  visit_block_type(*layout.blocks, [&]<std::size_t I>() { add_sums<kBlockTypes[I].shape>(prepared, layout.depth()); });
}

void pack_whole_strip(const BlockType& type, const std::byte* rows, Index row_bytes, std::byte* strip) {
  for (Index lane = 0; lane < kStripWidth; lane += kLanes, rows += kLanes * row_bytes) {
    const std::byte* ahead = rows + kLanes * row_bytes;  // The rows that follow, as one sequential stream.
    for (Index at = 0; at < row_bytes; at += type.bytes) {
      std::byte* block = strip + at * kStripWidth;
      for (Index next = 0; next < type.words(); next += 4) {
        for (Index line = 0; line < kLanes / 4; ++line, ahead += 64) __builtin_prefetch(ahead, 0, 2);
        const Index first = std::min<Index>(next, type.words() - 4);
        Words words[4];
        load_transposed([&](Index r) { return rows + r * row_bytes + at + type.words_at() + 4 * first; }, words);
        for (Index i = 0; i < 4; ++i)
          hn::StoreU(words[i], kU32, reinterpret_cast<std::uint32_t*>(block + (first + i) * kStripStepBytes) + lane);
      }
      std::byte* spares = block + type.words() * kStripStepBytes;
      const std::byte* spare = rows + at + type.spare_at();
      for (Index r = 0; r < kLanes && type.spare_bytes() == 1; ++r) spares[lane + r] = spare[r * row_bytes];
      for (Index r = 0; r < kLanes && type.spare_bytes() == 2; ++r)
        std::memcpy(spares + 2 * (lane + r), spare + r * row_bytes, 2);
    }
  }
}

}  // namespace
}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE && !defined(GLOAM_DOT_PRODUCTS)
namespace gloam::cpu {

HWY_EXPORT(pack_whole_strip);
HWY_EXPORT(add_block_sums);
HWY_EXPORT(multiply_blocks);

void pack_blocks(const StripLayout& layout, const std::byte* rows, Index count, std::byte* strip) {
  const Index row_bytes = layout.strip_bytes() / kStripWidth;
  std::vector<std::byte> padded;
  if (count < kStripWidth) {
    padded.assign(rows, rows + count * row_bytes);
    padded.resize(layout.strip_bytes());
  }
  HWY_DYNAMIC_DISPATCH(pack_whole_strip)(*layout.blocks, padded.empty() ? rows : padded.data(), row_bytes, strip);
}

void add_block_sums(const StripLayout& layout, std::byte* prepared) {
  HWY_DYNAMIC_DISPATCH(add_block_sums)(layout, prepared);
}

void multiply_blocks(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
                     Index strip_count, float* sums, Index sum_stride) {
  HWY_DYNAMIC_DISPATCH(multiply_blocks)(layout, prepared, rows, strips, strip_count, sums, sum_stride);
}

}  // namespace gloam::cpu
#endif
