// How attention comes by a block: as strips that lie ready in a page, as rows, or as strips gathered from those.
#if defined(GLOAM_ATTENTION_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_ATTENTION_BLOCKS_INL_H
#undef GLOAM_ATTENTION_BLOCKS_INL_H
#else
#define GLOAM_ATTENTION_BLOCKS_INL_H
#endif

#include <algorithm>
#include <span>
#include <utility>

#include "backends/cpu/kernels/kv_block.h"
#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

// A head's blocks, as store_keys() wrote them.
class StoredBlocks {
 public:
  static constexpr bool kGathers = false;

  StoredBlocks(const BlockLayout& layout, std::byte* const* pages, Index offset)
      : layout_(layout), pages_(pages), offset_(offset) {}

  // Turns to the block whose first key is `start`. Returns memory that is worth fetching meanwhile.
  std::span<const std::byte> open(Index start) {
    block_ = pages_[start / kBlockKeys] + offset_;
    return {};
  }

  const std::byte* key_strip(Index key) const { return block_ + key / kStripWidth * layout_.key_strip_bytes(); }
  const std::byte* value_strip(Index channel) const {
    return block_ + layout_.values_offset() + channel / kStripWidth * layout_.value_strip_bytes();
  }
  const float* key_scales() const { return reinterpret_cast<const float*>(block_ + layout_.key_scales_offset()); }
  const float* value_scales() const { return reinterpret_cast<const float*>(block_ + layout_.value_scales_offset()); }

 private:
  BlockLayout layout_;
  std::byte* const* pages_;
  Index offset_;
  const std::byte* block_ = nullptr;
};

// Blocks of `count` of the rows that store_key_row() wrote: those at `positions`, or the first ones if that is null.
class KeyRows {
 public:
  KeyRows(const BlockLayout& layout, std::byte* const* pages, const float* positions, Index count)
      : layout_(layout), pages_(pages), positions_(positions), count_(count) {}

  std::span<const std::byte> open(Index start) {
    keys_ = std::min(kBlockKeys, round_up(count_ - start, kStripWidth));
    for (Index key = 0; key < keys_; ++key) {
      // Spare slots get no weight, but must hold numbers.
      const Index index = std::min(start + key, count_ - 1);
      const Index position = positions_ != nullptr ? static_cast<Index>(positions_[index]) : index;
      const std::byte* page = pages_[position / kBlockKeys];
      rows_[key] = page + position % kBlockKeys * layout_.key_bytes();
      if (layout_.is_fixed)
        scales_[key] = reinterpret_cast<const float*>(page + layout_.row_scales_offset())[position % kBlockKeys];
    }
    if (positions_ != nullptr || start + kBlockKeys >= count_) return {};
    return {pages_[start / kBlockKeys + 1], static_cast<std::size_t>(layout_.page_of_rows_bytes())};
  }

  const std::byte* operator[](Index key) const { return rows_[key]; }
  const float* key_scales() const { return scales_; }
  const float* value_scales() const { return scales_; }

 protected:
  BlockLayout layout_;
  Index keys_ = 0;  // Of the open block, in whole strips.
  const std::byte* rows_[kBlockKeys] = {};

 private:
  std::byte* const* pages_;
  const float* positions_;
  Index count_;
  float scales_[kBlockKeys] = {};
};

// Their strips. Each takes the place of the one before, so it need never leave the first-level cache.
class GatheredBlocks : public KeyRows {
 public:
  static constexpr bool kGathers = true;

  GatheredBlocks(const BlockLayout& layout, std::byte* const* pages, const float* positions, Index count,
                 std::byte* strip)
      : KeyRows(layout, pages, positions, count), strip_(strip) {}

  HWY_NOINLINE const std::byte* key_strip(Index key) const {
    const Index row_bytes = layout_.key_bytes();
    for (Index lane = 0; lane < kStripWidth; lane += kLanes) {
      const std::byte* rows[kLanes];
      std::copy_n(rows_ + key + lane, kLanes, rows);
      // Reading rows side by side hides from the processor that the next ones follow them.
      const bool are_in_turn = rows[kLanes - 1] == rows[0] + (kLanes - 1) * row_bytes;
      std::byte* out = strip_ + lane * 4;
      for (Index at = 0; at < row_bytes; at += 16) {
        if (are_in_turn) prefetch_lines<Cache::kSecond>(rows[kLanes - 1] + row_bytes + at * kLanes, 16 * kLanes);
        Words words[4];
        load_transposed([&](Index r) { return rows[r] + at; }, words);
        for (const Words word : words)
          hn::StoreU(word, kU32, reinterpret_cast<std::uint32_t*>(std::exchange(out, out + kStripStepBytes)));
      }
    }
    return strip_;
  }

  HWY_NOINLINE const std::byte* value_strip(Index channel) const {
    const Index keys = keys_;
    if (layout_.precision == Precision::kF32) {
      for (Index key = 0; key < keys; ++key)
        hwy::CopyBytes<kStripStepBytes>(rows_[key] + channel * 4, strip_ + key * kStripStepBytes);
      return strip_;
    }
    constexpr hn::ScalableTag<std::uint16_t> kU16;
    auto* out = reinterpret_cast<std::uint16_t*>(strip_);
    for (Index key = 0; key < keys; key += 2) {
      for (Index c = channel; c < channel + kStripWidth; c += 2 * kLanes, out += 4 * kLanes) {
        const auto even = hn::LoadU(kU16, reinterpret_cast<const std::uint16_t*>(rows_[key]) + c);
        const auto odd = hn::LoadU(kU16, reinterpret_cast<const std::uint16_t*>(rows_[key + 1]) + c);
        hn::StoreInterleaved2(even, odd, kU16, out);
      }
    }
    return strip_;
  }

 private:
  std::byte* strip_;
};

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
