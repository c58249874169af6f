// Reads GGUF's blocks out of a strip, one in each lane of a vector.
#if defined(GLOAM_PACKED_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef GLOAM_PACKED_BLOCK_INL_H
#undef GLOAM_PACKED_BLOCK_INL_H
#else
#define GLOAM_PACKED_BLOCK_INL_H
#endif

#include "backends/cpu/kernels/blended_codebook-inl.h"
#include "backends/cpu/kernels/permuted_codebook-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {

inline constexpr Index kBlockPrefetchBytes = 4096;
inline constexpr Index kPastCachesBytes = 8192;  // Beyond the prefetch into the first-level cache.

// A vector's blocks, unpacked in registers as they are used.
template <std::size_t I>
struct PackedBlock {
  using Of = StripFormat<kBlockTypes[I].element>;
  static constexpr BlockShape kShape = kBlockTypes[I].shape;
  static constexpr Index kBytes = kStripWidth * kBlockTypes[I].bytes;

  HWY_INLINE PackedBlock(const std::byte* bytes, Index lane)
      : block{bytes, lane, kBlockTypes[I].words(), kBlockTypes[I].spare_bytes()}, unpacker(block) {}

  HWY_INLINE Floats scale(int /*vector*/) const { return Of::scale(block); }
  HWY_INLINE Words steps(int group, int /*vector*/) const { return tile_steps<kShape>(Of::steps(block, group)); }
  HWY_INLINE Floats minimum(int group, int /*vector*/) const { return Of::minimum(block, group); }
  HWY_INLINE Octet codes(int octet, int /*vector*/) const { return unpacker.codes(block, octet); }

  // Each group of each vector fetches its share of what follows, so memory is read in order and at an even pace.
  HWY_INLINE void prefetch(int group) const {
    asm volatile("" ::: "memory");  // Loading a word again is cheaper than spilling it for a later group.
    constexpr Index kShare = kBytes * kLanes / kStripWidth;
    constexpr Index kLines = (kShare + 63) / 64;
    const std::byte* ahead = block.bytes + std::max(kBytes, kBlockPrefetchBytes) + block.lane / kLanes * kShare;
    const Index first = group * kLines / kShape.groups() * 64;
    const Index end = (group + 1) * kLines / kShape.groups() * 64;
    prefetch_lines<Cache::kFirst>(ahead + first, end - first);
    // With AVX-512, or on a Zen 5, large blocks come a tenth faster if each line is also asked for earlier.
    if (kShape.groups() == 1) return;
    if (tuning.streams_past_caches) {
      prefetch_lines<Cache::kNone>(ahead + kPastCachesBytes + first, end - first);
    } else if (kLanes == 16) {
      prefetch_lines<Cache::kSecond>(ahead + kBlockPrefetchBytes + first, end - first);
    }
  }

  Block block;
  Unpacker<kBlockTypes[I].element> unpacker;
};

}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
