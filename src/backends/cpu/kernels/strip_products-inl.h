// Attention's two products, from a block's strips, by the tiles of a matmul.
#if defined(GLOAM_STRIP_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_STRIP_PRODUCTS_INL_H
#undef GLOAM_STRIP_PRODUCTS_INL_H
#else
#define GLOAM_STRIP_PRODUCTS_INL_H
#endif

#include "backends/cpu/kernels/amx.h"
#include "backends/cpu/kernels/attention.h"
#include "backends/cpu/kernels/fixed_point-inl.h"
#include "backends/cpu/kernels/int8_attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

template <Precision Form>
HWY_INLINE bool is_fixed(const BlockLayout& layout) {
  return fixed_point::kIsFaster && Form == Precision::kBf16 && layout.is_fixed;
}

// Multiplies as amx::Registers do.
template <Precision Form>
struct Vectors {
  static constexpr Index kRows = kFloatTileRows;
  HWY_INLINE void multiply(const Tile& tile, Index rows) const {
    if constexpr (Form == Precision::kInt8) {
      int8_attention::multiply(tile, rows);
    } else {
      multiply_strip<Form>(tile, rows);
    }
  }
};

template <Precision Form, bool OnAmx, class Blocks>
class StripProducts {
  using Multiplier = std::conditional_t<OnAmx, amx::Registers, Vectors<Form>>;
  static constexpr Index kRows = Multiplier::kRows;

 public:
  static constexpr Precision kForm = Form;
  static constexpr bool kOnAmx = OnAmx;
  static constexpr Index kWeightBytes = kBlockKeys * (OnAmx ? 2 : 4);
  // The most queries at a time. A strip that has to be gathered serves all of them in turn. Otherwise, a tile's scores
  // stay in the nearest cache.
  static constexpr Index kBatch = Blocks::kGathers ? kMaxQueries : kRows;

  StripProducts(const BlockLayout& layout, Blocks& blocks) : layout_(layout), blocks_(blocks) {}

  // Turns to the block whose first key is `start`. The next one is fetched between the tiles of so many queries.
  HWY_INLINE void open(Index start, Index queries) {
    const std::span upcoming = blocks_.open(start);
    const Index tiles = ceil_div(queries, kRows) * (kBlockKeys + layout_.value_channels()) / kStripWidth;
    const Index pauses = tiles * (is_fixed<Form>(layout_) ? fixed_point::kPasses : 1);
    prefetcher_ = {upcoming.data(), round_up(ceil_div(std::ssize(upcoming), pauses), 64)};
  }

  // Prepared queries -> scores [query][keys of a block], of which the first `keys` are written.
  HWY_INLINE void score(const std::byte* prepared, Index queries, Index keys, float* scores) {
    Tile tile{prepared, layout_.query_bytes(), nullptr, layout_.channels(), scores, kBlockKeys};
    for (Index key = 0; key < keys; key += kStripWidth, tile.sums += kStripWidth) {
      tile.strip = blocks_.key_strip(key);
      for_each_even_tile(tile, queries, [&](const Tile& each, Index rows) HWY_ATTR {
        is_fixed<Form>(layout_) ? score_fixed(each, rows, key) : multiply(each, rows);
      });
    }
  }

  // mixed [query][partial floats] += weights [query][kWeightBytes] times the block's first `keys` values.
  HWY_INLINE void mix(std::byte* weights, Index queries, Index keys, float* mixed) {
    for (Index q = 0; is_fixed<Form>(layout_) && q < queries; ++q)
      fixed_point::encode_weights(weights + q * kWeightBytes, keys, blocks_.value_scales());
    Tile tile{weights, kWeightBytes, nullptr, keys, mixed, layout_.partial_floats(), /*accumulate=*/true};
    for (Index c = 0; c < layout_.value_channels(); c += kStripWidth, tile.sums += kStripWidth) {
      tile.strip = blocks_.value_strip(c);
      for_each_even_tile(tile, queries, [&](const Tile& each, Index rows) HWY_ATTR {
        is_fixed<Form>(layout_) ? fixed_point::multiply</*ByKey=*/false>(each, rows, prefetcher_)
                                : multiply(each, rows);
      });
    }
  }

 private:
  template <class Body>
  static HWY_INLINE void for_each_even_tile(Tile tile, Index rows, const Body& body) {
    const Index step = OnAmx || rows <= kRows ? kRows : ceil_div(rows, ceil_div(rows, kRows));
    for (; rows > 0; rows -= step, tile.inputs += step * tile.input_stride, tile.sums += step * tile.sum_stride)
      body(tile, std::min(step, rows));
  }

  HWY_INLINE void multiply(const Tile& tile, Index rows) {
    prefetcher_.fetch_some();
    multiplier_.multiply(tile, rows);
  }

  // The keys' rotated channels, if they have any, are bf16.
  HWY_INLINE void score_fixed(Tile tile, Index rows, Index key) {
    const Index fixed = layout_.value_size;
    const Index rotated = std::exchange(tile.depth, fixed) - fixed;
    fixed_point::multiply</*ByKey=*/true>(tile, rows, prefetcher_, blocks_.key_scales() + key);
    if (rotated == 0) return;
    multiply_strip<Precision::kBf16>(
        {tile.inputs + fixed * 4, tile.input_stride, tile.strip + fixed / 2 * kStripStepBytes, rotated, tile.sums,
         tile.sum_stride, /*accumulate=*/true},
        rows);
  }

  BlockLayout layout_;
  Blocks& blocks_;
  Multiplier multiplier_;
  Prefetcher prefetcher_;
};

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
