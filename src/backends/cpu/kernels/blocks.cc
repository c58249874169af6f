#include "backends/cpu/kernels/blocks.h"

#include <bit>
#include <cstring>
#include <vector>

#include "backends/cpu/kernels/dot_products.h"

// Zen 4's own target adds only BF16, which is of no use here.
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (GLOAM_UNUSED_TARGETS | HWY_AVX3_ZEN4)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/blocks.cc"
#include <hwy/foreach_target.h>

#include "backends/cpu/kernels/block_chunks-inl.h"
#include "backends/cpu/kernels/block_streams-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {
namespace {

// Multiplies at least the first of so many strips, and returns how many.
template <std::size_t I>
Index multiply_block_strips(const Tile& tile, Index rows, Index strips) {
  constexpr bool kHasCodebook = Format<kBlockTypes[I].element>::kHasCodebook;
  // Looking up a codebook is slower than memory, and would gain nothing from more streams.
  if constexpr (HWY_TARGET == HWY_AVX2 && !kHasCodebook) {
    if (rows <= 2 && !tuning.streams_past_caches) {
      const auto streams = static_cast<Index>(std::bit_floor(std::min<std::size_t>(strips, kMostStreams)));
      (rows == 1 ? multiply_streams<I, 1> : multiply_streams<I, 2>)(tile, streams, strips / streams);
      return strips / streams * streams;
    }
  }
  if constexpr (kUnrolls) {
    constexpr int kMostRows = kHasCodebook ? 1 : 2;
    if (rows <= kMostRows) {
      (rows == 1 ? multiply_rows<I, 1> : multiply_rows<I, kMostRows>)(tile);
      return 1;
    }
  }
  multiply_by_chunks<I>(tile, rows);
  return 1;
}

void multiply_blocks(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
                     Index strip_count, float* sums, Index sum_stride, std::span<const std::byte> upcoming) {
  if (const auto* faster = with_dot_products())
    return faster->multiply_blocks(layout, prepared, rows, strips, strip_count, sums, sum_stride, upcoming);
  Tile tile{prepared, layout.term_bytes(), strips, layout.depth(), sums, sum_stride};
  const Index strip_bytes = layout.strip_bytes();
  visit_block_type(*layout.blocks, [&]<std::size_t I>() {
    for (Index done = 0; done < strip_count; done += multiply_block_strips<I>(tile, rows, strip_count - done)) {
      tile.strip = strips + done * strip_bytes;
      tile.sums = sums + done * kStripWidth;
      tile.upcoming = done + 1 == strip_count && !upcoming.empty() ? upcoming.data() : nullptr;
    }
  });
}

float largest_input_code(BlockShape shape) { return winograd::is_used(shape) ? winograd::kLargestInput : 127; }

template <int Count>
HWY_INLINE int sum_of(const std::int8_t* codes) {
  constexpr hn::Full128<std::int8_t> kSixteen;
  constexpr hn::Full128<std::int64_t> kPair;
  auto sums = hn::Zero(kPair);
  for (int k = 0; k < Count; k += 16) sums = hn::Add(sums, hn::SumsOf8(hn::LoadU(kSixteen, codes + k)));
  return static_cast<int>(hn::ReduceSum(kPair, sums));
}

template <BlockShape Shape>
void add_sums(std::byte* prepared, Index depth) {
  constexpr int kRun = Shape.has_minimums ? Shape.group : run_of(Shape);
  if (!Shape.has_minimums && !needs_start(Shape)) return;
  const auto* codes = reinterpret_cast<const std::int8_t*>(prepared);
  const auto* scales = reinterpret_cast<const float*>(prepared + depth);
  auto* out = reinterpret_cast<std::uint32_t*>(prepared + depth) + depth / Shape.columns;
  const auto start = [](int sum) { return static_cast<std::uint32_t>(-Shape.middle * sum); };
  for (Index column = 0; column < depth; column += kRun) {
    if constexpr (Shape.has_minimums) {
      const auto sum = static_cast<float>(sum_of<kRun>(codes + column));
      *out++ = std::bit_cast<std::uint32_t>(scales[column / Shape.columns] * sum);
    } else if constexpr (sums_narrow(Shape)) {
      int low = 0;  // Of the first two inputs of each four, which have the low half of a narrow sum.
      int high = 0;
      for (Index k = column; k < column + kRun; k += 4) {
        low += codes[k] + codes[k + 1];
        high += codes[k + 2] + codes[k + 3];
      }
      *out++ = (start(low) & 0xFFFF) | start(high) << 16;
    } else {
      *out++ = start(sum_of<kRun>(codes + column));
    }
  }
  if constexpr (winograd::suits(Shape)) {
    for (Index column = 0; winograd::is_used(Shape) && column < depth; column += kRun)
      *out++ = start(sum_of<kRun>(codes + column)) - winograd::inputs_term<kRun>(codes + column);
  }
}

void add_block_sums(const StripLayout& layout, std::byte* prepared) {
  if (const auto* faster = with_dot_products()) return faster->add_block_sums(layout, prepared);
  visit_block_type(*layout.blocks, [&]<std::size_t I>() { add_sums<kBlockTypes[I].shape>(prepared, layout.depth()); });
}

// Turns a vector's blocks from their file's format into the strip's, in place.
template <Element E>
void arrange(std::byte* block, Index lane) {
  constexpr BlockType kType = *block_type_of(E);
  Words words[kType.words()];
  StripFormat<E>::arrange({block, lane, kType.words(), kType.spare_bytes()}, words);
  for (Index i = 0; i < kType.words(); ++i)
    hn::StoreU(words[i], kU32, reinterpret_cast<std::uint32_t*>(block + i * kStripStepBytes) + lane);
}

void pack_whole_strip(const BlockType& type, const std::byte* rows, Index row_bytes, std::byte* strip) {
  void (*arrange_block)(std::byte*, Index) = nullptr;
  visit_block_type(type, [&]<std::size_t I>() {
    constexpr Element kElement = kBlockTypes[I].element;
    if constexpr (requires { &StripFormat<kElement>::arrange; }) arrange_block = arrange<kElement>;
  });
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
      if (arrange_block != nullptr) arrange_block(block, lane);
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
HWY_EXPORT(largest_input_code);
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

float largest_input_code(BlockShape shape) { return HWY_DYNAMIC_DISPATCH(largest_input_code)(shape); }

void add_block_sums(const StripLayout& layout, std::byte* prepared) {
  HWY_DYNAMIC_DISPATCH(add_block_sums)(layout, prepared);
}

void multiply_blocks(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
                     Index strip_count, float* sums, Index sum_stride, std::span<const std::byte> upcoming) {
  HWY_DYNAMIC_DISPATCH(multiply_blocks)(layout, prepared, rows, strips, strip_count, sums, sum_stride, upcoming);
}

}  // namespace gloam::cpu
#endif
