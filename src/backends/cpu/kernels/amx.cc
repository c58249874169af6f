#include "backends/cpu/kernels/amx.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#define GLOAM_AMX __attribute__((target("avx512f,avx512bw,amx-tile,amx-int8,amx-bf16")))

// NOLINTBEGIN(portability-simd-intrinsics): Highway has nothing for this unit.
namespace gloam::cpu::amx {
namespace {

// Each of the eight registers has at most this many rows, of so many bytes. One of weights holds half a strip's width.
constexpr Index kHeight = 16;
constexpr Index kWidthBytes = 64;
constexpr Index kLanes = kWidthBytes / 4;
constexpr Index kStepBytes = kHeight * kStripStepBytes;  // Of a strip, in two registers.

constexpr Index kLeastIntegerRows = 6;
constexpr Index kTilesAtOnce = 4;  // Their totals stay in the first-level cache.
constexpr Index kPrefetchBytes = 8192;

bool is_allowed = true;

// Linux lends the registers only to a process that asks, since they enlarge each signal's frame.
bool is_granted() {
  constexpr int kRequestPermission = 0x1023;
  constexpr int kTileData = 18;
  static const bool granted = __builtin_cpu_supports("amx-int8") && __builtin_cpu_supports("amx-bf16") &&
                              __builtin_cpu_supports("avx512bf16") &&
                              syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  return granted;
}

GLOAM_AMX void shape_registers(const std::array<Index, 8>& rows, const std::array<Index, 8>& bytes) {
  struct alignas(64) {
    std::array<std::uint8_t, 16> palette = {1};
    std::array<std::uint16_t, 16> bytes = {};
    std::array<std::uint8_t, 16> rows = {};
  } shapes;
  std::ranges::copy(rows, shapes.rows.begin());
  std::ranges::copy(bytes, shapes.bytes.begin());
  _tile_loadconfig(&shapes);
}

// What becomes of the integer sums of one group for one tile of rows.
struct Scaling {
  const std::byte* scales = nullptr;
  const std::byte* input_group = nullptr;  // The first row's.
  float* totals = nullptr;
};

// The same arithmetic as integer_tile()'s.
GLOAM_AMX inline void add_to_totals(const StripLayout& layout, const std::int32_t* sums, Scaling group, Index rows,
                                    Index input_stride) {
  if (group.totals == nullptr) return;
  __m512 scales[2];
  for (Index half = 0; half < 2; ++half) {
    const __m256i narrow = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(group.scales) + half);
    scales[half] = layout.wide_scales ? _mm512_loadu_ps(group.scales + half * kWidthBytes)
                                      : _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_cvtepu16_epi32(narrow), 16));
  }
  const std::byte* input_group = group.input_group;
  float* totals = group.totals;
#pragma GCC unroll 4
  for (Index r = 0; r < rows; ++r, input_group += input_stride) {
    const InputGroup input = *reinterpret_cast<const InputGroup*>(input_group);
    for (Index half = 0; half < 2; ++half, sums += kLanes, totals += kLanes) {
      const __m512i centred = _mm512_add_epi32(_mm512_load_si512(sums), _mm512_set1_epi32(input.start));
      _mm512_store_ps(totals,
                      _mm512_fmadd_ps(_mm512_cvtepi32_ps(centred), scales[half] * input.scale, _mm512_load_ps(totals)));
    }
  }
}

// One group of int4's codes, as int8's would lie.
GLOAM_AMX void widen(const std::byte* codes, Index group, std::byte* wide) {
  for (Index step = 0; step < group / 8; ++step, codes += kStripStepBytes, wide += 2 * kStripStepBytes) {
    for (Index at = 0; at < kStripStepBytes; at += kWidthBytes) {
      const __m512i pairs = _mm512_loadu_si512(codes + at);
      _mm512_store_si512(wide + at, pairs & _mm512_set1_epi8(15));
      _mm512_store_si512(wide + kStripStepBytes + at, _mm512_srli_epi16(pairs, 4) & _mm512_set1_epi8(15));
    }
  }
}

// Adds one step's products to the sums in registers `Sums` and the next. Weights pass through 6 and 7.
template <int Sums, int Inputs>
GLOAM_AMX void add_codes(const std::byte* inputs, Index input_stride, const std::byte* codes) {
  _tile_stream_loadd(Inputs, inputs, input_stride);
  _tile_loadd(6, codes, kStripStepBytes);
  _tile_dpbsud(Sums, Inputs, 6);
  _tile_loadd(7, codes + kWidthBytes, kStripStepBytes);
  _tile_dpbsud(Sums + 1, Inputs, 7);
}

template <int Sums>
GLOAM_AMX void sum_group(const std::byte* inputs, Index input_stride, const std::byte* codes, Index group) {
  _tile_zero(Sums);
  _tile_zero(Sums + 1);
  add_codes<Sums, 4>(inputs, input_stride, codes);
  if (group > kWidthBytes) add_codes<Sums, 5>(inputs + kWidthBytes, input_stride, codes + kStepBytes);
}

template <int Sums>
GLOAM_AMX void store_sums(void* sums, Index stride) {
  _tile_stored(Sums, sums, stride);
  _tile_stored(Sums + 1, static_cast<std::byte*>(sums) + kWidthBytes, stride);
}

// Three things go on at once, since each waits long for its results: the unit makes one tile's sums for one group,
// stores those that it made before from its other pair of registers, and vectors scale those before that. The last tile
// may overlap the one before it.
GLOAM_AMX void multiply_tiles(const StripLayout& layout, const Tile tile, Index rows, Index height) {
  const Index group = layout.grouping.group;
  const Index group_bytes = layout.group_bytes();
  const Index scale_bytes = layout.scale_bytes();
  const Index tiles = ceil_div(rows, height);
  const bool is_int4 = layout.precision == Precision::kInt4;
  const auto first_row = [&](Index index) { return std::min(index * height, rows - height); };
  alignas(64) float totals[kTilesAtOnce][kHeight][kStripWidth];
  alignas(64) std::byte widened[2][2 * kStepBytes];
  alignas(64) std::int32_t sums[2][kHeight * kStripWidth];
  std::fill_n(totals[0][0], tiles * kHeight * kStripWidth, 0.0F);
  Scaling made;
  Scaling stored;
  bool is_even = true;

  const std::byte* strip = tile.strip;
  const std::byte* upcoming = tile.upcoming;
  const std::byte* input_group = tile.inputs + tile.depth;
  if (is_int4) widen(strip + scale_bytes, group, widened[0]);
  for (Index k = 0, half = 0; k < tile.depth;
       k += group, half ^= 1, strip += group_bytes, input_group += sizeof(InputGroup)) {
    const std::byte* codes = is_int4 ? widened[half] : strip + scale_bytes;
    for (Index index = 0; index < tiles; ++index, is_even = !is_even) {
      const Index offset = first_row(index) * tile.input_stride;
      if (is_even) {
        sum_group<0>(tile.inputs + offset + k, tile.input_stride, codes, group);
        store_sums<2>(sums[1], kStripStepBytes);
      } else {
        sum_group<2>(tile.inputs + offset + k, tile.input_stride, codes, group);
        store_sums<0>(sums[0], kStripStepBytes);
      }
      for (const std::byte* end = upcoming + tile.upcoming_per_group; upcoming < end; upcoming += 64)
        __builtin_prefetch(upcoming, 0, /*into the second-level cache*/ 2);
      if (is_int4 && index == 0 && k + group < tile.depth)
        widen(strip + group_bytes + scale_bytes, group, widened[half ^ 1]);
      add_to_totals(layout, sums[is_even ? 0 : 1], stored, height, tile.input_stride);
      stored = std::exchange(made, {strip, input_group + offset, totals[index][0]});
    }
  }
  is_even ? store_sums<2>(sums[1], kStripStepBytes) : store_sums<0>(sums[0], kStripStepBytes);
  add_to_totals(layout, sums[is_even ? 0 : 1], stored, height, tile.input_stride);
  add_to_totals(layout, sums[is_even ? 1 : 0], made, height, tile.input_stride);
  for (Index index = 0; index < tiles; ++index) {
    for (Index r = 0; r < height; ++r)
      std::copy_n(totals[index][r], kStripWidth, tile.sums + (first_row(index) + r) * tile.sum_stride);
  }
}

GLOAM_AMX void multiply_integers(const StripLayout& layout, Tile whole, Index rows, Index strip_count) {
  const Index tiles = ceil_div(rows, kHeight);
  const Index height = ceil_div(rows, tiles);
  const Index bytes = std::min(layout.grouping.group, kWidthBytes);
  shape_registers({height, height, height, height, height, height, bytes / 4, bytes / 4},
                  {kWidthBytes, kWidthBytes, kWidthBytes, kWidthBytes, bytes, bytes, kWidthBytes, kWidthBytes});
  for (Index strip = 0; strip < strip_count; ++strip, whole.strip += layout.strip_bytes(), whole.sums += kStripWidth) {
    Tile tile = whole;
    tile.upcoming_per_group = round_up(ceil_div(layout.group_bytes(), tiles), 64);
    tile.upcoming = whole.strip + (tiles > kTilesAtOnce ? layout.strip_bytes() : kPrefetchBytes);
    for (Index next = 0; next < rows; next += kTilesAtOnce * height) {
      const Index first = std::min(next, rows - height);
      tile.inputs = whole.inputs + first * tile.input_stride;
      tile.sums = whole.sums + first * tile.sum_stride;
      multiply_tiles(layout, tile, std::min(kTilesAtOnce * height, rows - first), height);
      tile.upcoming += kTilesAtOnce * layout.groups() * tile.upcoming_per_group;
    }
  }
  _tile_release();
}

template <int Sums, int Inputs>
GLOAM_AMX void sum_bf16(const Tile& tile, Index first_row, bool prefetches) {
  const float* sums = tile.sums + first_row * tile.sum_stride;
  tile.accumulate ? _tile_loadd(Sums, sums, tile.sum_stride * 4) : _tile_zero(Sums);
  tile.accumulate ? _tile_loadd(Sums + 1, sums + kLanes, tile.sum_stride * 4) : _tile_zero(Sums + 1);
  const std::byte* strip = tile.strip;
  for (Index at = 0; at < 2 * tile.depth; at += kWidthBytes, strip += kStepBytes) {
    for (Index line = 0; prefetches && line < kStepBytes; line += 64) __builtin_prefetch(strip + kStepBytes + line);
    _tile_loadd(Inputs, tile.inputs + first_row * tile.input_stride + at, tile.input_stride);
    _tile_loadd(6, strip, kStripStepBytes);
    _tile_dpbf16ps(Sums, Inputs, 6);
    _tile_loadd(7, strip + kWidthBytes, kStripStepBytes);
    _tile_dpbf16ps(Sums + 1, Inputs, 7);
  }
}

// Few rows mean that the strip is a stream from memory.
GLOAM_AMX void multiply_bf16(const Tile& tile, Index rows) {
  sum_bf16<0, 4>(tile, 0, /*prefetches=*/rows <= kHeight);
  if (rows > kHeight) sum_bf16<2, 5>(tile, kHeight, /*prefetches=*/false);
  store_sums<0>(tile.sums, tile.sum_stride * 4);
  if (rows > kHeight) store_sums<2>(tile.sums + kHeight * tile.sum_stride, tile.sum_stride * 4);
}

GLOAM_AMX void release() { _tile_release(); }

}  // namespace

bool is_used() { return is_allowed && is_granted(); }
void allow(bool allowed) { is_allowed = allowed; }

bool takes(const StripLayout& layout, Index rows) {
  if (!is_used()) return false;
  if (!layout.quantized()) return layout.precision == Precision::kBf16 && layout.inputs % (kWidthBytes / 2) == 0;
  const Index group = layout.grouping.group;
  return rows >= kLeastIntegerRows && layout.blocks == nullptr && !layout.grouping.has_offsets &&
         (group == 32 || group == 64 || group == 128);
}

void multiply(const StripLayout& layout, const std::byte* prepared, Index rows, const std::byte* strips,
              Index strip_count, float* sums, Index sum_stride) {
  Tile tile{prepared, layout.term_bytes(), strips, layout.depth(), sums, sum_stride};
  if (layout.quantized()) return multiply_integers(layout, tile, rows, strip_count);
  Registers registers;
  for (Index strip = 0; strip < strip_count; ++strip, tile.strip += layout.strip_bytes(), tile.sums += kStripWidth)
    registers.multiply(tile, rows);
}

Registers::~Registers() {
  if (rows_ > 0) release();
}

void Registers::multiply(Tile tile, Index rows) {
  for (Index first = 0; first < rows; first += kRows) {
    const Index count = std::min(kRows, rows - first);
    if (std::exchange(rows_, count) != count) {
      const Index upper = std::min(count, kHeight);
      const Index lower = std::max<Index>(count - kHeight, 1);
      std::array<Index, 8> bytes{};
      bytes.fill(kWidthBytes);
      shape_registers({upper, upper, lower, lower, upper, lower, kHeight, kHeight}, bytes);
    }
    multiply_bf16(tile, count);
    tile.inputs += count * tile.input_stride;
    tile.sums += count * tile.sum_stride;
  }
}

}  // namespace gloam::cpu::amx
// NOLINTEND(portability-simd-intrinsics)

#else

bool gloam::cpu::amx::is_used() { return false; }
void gloam::cpu::amx::allow(bool /*allowed*/) {}

#endif
