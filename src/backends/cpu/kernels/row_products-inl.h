// Attention's two products, straight from keys that lie in rows of bf16, as MLA's do. With AVX-512's dot products,
// that is faster than gathering the rows into strips.
#if defined(GLOAM_ROW_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_ROW_PRODUCTS_INL_H
#undef GLOAM_ROW_PRODUCTS_INL_H
#else
#define GLOAM_ROW_PRODUCTS_INL_H
#endif

#include <array>
#include <tuple>

#include "backends/cpu/kernels/attention_blocks-inl.h"
#include "backends/cpu/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

inline constexpr bool kRowProductsAreFaster = kBf16Inputs && kLanes == 16;

// It stands in for StripProducts.
class RowProducts {
 public:
  static constexpr Precision kForm = Precision::kBf16;
  static constexpr bool kOnAmx = false;
  static constexpr Index kWeightBytes = kBlockKeys * 2;
  static constexpr Index kBatch = 20;  // So many of MLA's queries stay in the first-level cache.

  static bool suits(const BlockLayout& layout) {
    return layout.precision == kForm && layout.value_channels() % kMixedChannels == 0;
  }

  RowProducts(const BlockLayout& layout, KeyRows& rows) : layout_(layout), rows_(rows) {}

  // If the next block is one page, each step of a tile fetches its share, since more at once would stall the
  // arithmetic.
  HWY_INLINE void open(Index start, Index queries) {
    const std::span upcoming = rows_.open(start);
    const Index steps = kBlockKeys * (layout_.channels() + layout_.value_channels()) / (kVectors * 2 * kLanes);
    upcoming_ = upcoming.empty() ? rows_[0] : upcoming.data();
    pace_ = std::min<Index>(ceil_div(std::ssize(upcoming), ceil_div(queries, kQueries) * steps), 64);
  }

  HWY_NOINLINE void score(const std::byte* prepared, Index queries, Index keys, float* scores) {
    Tile tile{prepared, layout_.query_bytes(), nullptr, layout_.channels(), scores, kBlockKeys};
    for (Index key = 0; key < keys; key += kVectors, tile.sums += kVectors) {
      Index later = key + kVectors;  // Each tile brings one of the next rows into the first-level cache.
      for_each_tile<kQueries>(tile, queries, [&]<int Queries>(const Tile& each) HWY_ATTR {
        score_tile<Queries>(each, key, rows_[std::min(later++, keys - 1)]);
      });
    }
  }

  HWY_NOINLINE void mix(const std::byte* weights, Index queries, Index keys, float* mixed) {
    Tile tile{weights, kWeightBytes, nullptr, keys, mixed, layout_.partial_floats()};
    for (Index c = 0; c < layout_.value_channels(); c += kMixedChannels, tile.sums += kMixedChannels)
      for_each_tile<kQueries>(tile, queries,
                              [&]<int Queries>(const Tile& each) HWY_ATTR { mix_tile<Queries>(each, c); });
  }

 private:
  // A tile has so many vectors of sums for each of so many queries.
  static constexpr int kQueries = 5;
  static constexpr int kVectors = 4;
  static constexpr Index kMixedChannels = kVectors * kLanes;

  static HWY_INLINE Floats pairs_at(const std::byte* bytes) {
    return hn::LoadU(kF32, reinterpret_cast<const float*>(bytes));
  }

  template <class T>
  static HWY_INLINE Floats add_halves(Floats a, Floats b) {
    const auto [lower, upper] = interleaved<T>(a, b);
    return hn::Add(lower, upper);
  }

  template <class Tag>
  static HWY_INLINE void store_sum_of_blocks(Tag tag, hn::Vec<Tag> sums, float* out) {
    if constexpr (hn::MaxLanes(tag) == kVectors) {
      hn::StoreU(sums, tag, out);
    } else {
      constexpr hn::Half<Tag> kHalf;
      store_sum_of_blocks(kHalf, hn::Add(hn::LowerHalf(kHalf, sums), hn::UpperHalf(kHalf, sums)), out);
    }
  }

  // Each vector has one key, and each of its lanes sums some of the channels.
  template <int Queries>
  HWY_INLINE void score_tile(const Tile& tile, Index key, const std::byte* later_row) {
    Floats sums[Queries][kVectors];
    for (auto& each : sums) std::ranges::fill(each, hn::Zero(kF32));
    const std::byte* upcoming = upcoming_;
    for (Index at = 0; at < tile.depth * 2; at += kVectorBytes, upcoming += pace_) {
      prefetch_lines<Cache::kSecond>(upcoming, 1);
      prefetch_lines<Cache::kFirst>(later_row + at, 1);
      Floats channels[kVectors];
      for (int v = 0; v < kVectors; ++v) channels[v] = pairs_at(rows_[key + v] + at);
      for (int q = 0; q < Queries; ++q) {
        const Floats query = pairs_at(tile.inputs + q * tile.input_stride + at);
        for (int v = 0; v < kVectors; ++v) sums[q][v] = add_pairs_of_products(channels[v], query, sums[q][v]);
      }
    }
    upcoming_ = upcoming;
    for (int q = 0; q < Queries; ++q) {
      const auto& [a, b, c, d] = sums[q];
      store_sum_of_blocks(kF32, add_halves<double>(add_halves<float>(a, b), add_halves<float>(c, d)),
                          tile.sums + q * tile.sum_stride);
    }
  }

  // Interleaving two keys deals their channels to two vectors, four at a time.
  static constexpr auto kLaneOfChannel = [] {
    std::array<std::int32_t, 2 * kLanes> lanes{};
    for (int c = 0; c < 2 * kLanes; ++c) lanes[c] = c / 4 % 2 * int{kLanes} + c / 8 * 4 + c % 4;
    return lanes;
  }();

  // Each lane has one channel, and each step adds two keys.
  template <int Queries>
  HWY_INLINE void mix_tile(const Tile& tile, Index channel) {
    Floats sums[Queries][kVectors];
    for (auto& each : sums) std::ranges::fill(each, hn::Zero(kF32));
    const std::byte* upcoming = upcoming_;
    for (Index key = 0; key < tile.depth; key += 2, upcoming += pace_) {
      prefetch_lines<Cache::kSecond>(upcoming, 1);
      Floats values[kVectors];
      for (int v = 0; v < kVectors; v += 2) {
        const Index at = (channel + v * kLanes) * 2;
        std::tie(values[v], values[v + 1]) =
            interleaved<std::uint16_t>(pairs_at(rows_[key] + at), pairs_at(rows_[key + 1] + at));
      }
      for (int q = 0; q < Queries; ++q) {
        const Floats weights = broadcast_word(kF32, tile.inputs + q * tile.input_stride + key * 2);
        for (int v = 0; v < kVectors; ++v) sums[q][v] = add_pairs_of_products(values[v], weights, sums[q][v]);
      }
    }
    upcoming_ = upcoming;
    for (int v = 0; v < kVectors; ++v) {
      const auto lanes = hn::SetTableIndices(kF32, &kLaneOfChannel[v % 2 * kLanes]);
      for (int q = 0; q < Queries; ++q) {
        float* out = tile.sums + q * tile.sum_stride + v * kLanes;
        const Floats in_order = hn::TwoTablesLookupLanes(kF32, sums[q][v / 2 * 2], sums[q][v / 2 * 2 + 1], lanes);
        hn::StoreU(hn::Add(hn::LoadU(kF32, out), in_order), kF32, out);
      }
    }
  }

  BlockLayout layout_;
  KeyRows& rows_;
  const std::byte* upcoming_ = nullptr;
  Index pace_ = 0;
};

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
