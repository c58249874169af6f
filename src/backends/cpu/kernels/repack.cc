#include "backends/cpu/kernels/repack.h"

#include <cstring>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/kernels/repack.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gloam::cpu::HWY_NAMESPACE {
namespace {

// Once rows are transposed so that each has a lane, every format is a matter of shifts and masks within lanes.
// weights/stored_matrix.cc has the plain form of each.
class Repacker {
 public:
  // For one vector's worth of rows, which start at `lane` of the strip.
  Repacker(const StripLayout& layout, const Encoding& encoding, MatrixBytes matrix, Index first, Index lane,
           std::byte* strip)
      : encoding_(encoding),
        group_(layout.grouping.group),
        stride_(encoding.row_bytes()),
        rows_(matrix.data + first * stride_),
        ahead_(rows_ + kLanes * stride_),
        scales_(matrix.scales + encoding.scale_offset(first)),
        out_(strip + lane * 4) {}

  void run() {
    if (encoding_.element == Element::kInt4 || encoding_.element == Element::kInt8) return colibri();
    const Index block = std::max<Index>(block_of(encoding_.element).bytes, 16);
    for (Index at = 0; at < stride_; at += block) {
      switch (encoding_.element) {
        case Element::kQ8_0:
          q8_block(at);
          break;
        case Element::kQ4_0:
          small_block</*FifthBits=*/false, /*HasMinimum=*/false>(at);
          break;
        case Element::kQ4_1:
          small_block</*FifthBits=*/false, /*HasMinimum=*/true>(at);
          break;
        case Element::kQ5_0:
          small_block</*FifthBits=*/true, /*HasMinimum=*/false>(at);
          break;
        case Element::kQ5_1:
          small_block</*FifthBits=*/true, /*HasMinimum=*/true>(at);
          break;
        case Element::kQ4K:
          k_block</*FifthBits=*/false>(at);
          break;
        case Element::kQ5K:
          k_block</*FifthBits=*/true>(at);
          break;
        case Element::kQ6K:
          q6_block(at);
          break;
        default:
          float_block(at);
      }
    }
  }

 private:
  // Sixteen bytes of each row. The rows that follow are fetched at the same pace, as one sequential stream.
  HWY_INLINE void read(Index offset, Words* words) {
    for (Index line = 0; line < kLanes / 4; ++line, ahead_ += 64) __builtin_prefetch(ahead_, 0, 2);
    load_transposed([&](Index row) { return rows_ + row * stride_ + offset; }, words);
  }

  HWY_INLINE void put(Words words) {
    hn::StoreU(words, kU32, reinterpret_cast<std::uint32_t*>(out_));
    out_ += kStripStepBytes;
  }
  HWY_INLINE void put_floats(Floats values) { put(hn::BitCast(kU32, values)); }
  HWY_INLINE void put_pair(Floats even, Floats odd) {
    put(hn::Or(hn::ShiftRight<16>(rounded_to_bf16(even)), rounded_to_bf16(odd)));
  }

  static HWY_INLINE Words bits(Words words, int shift, std::uint32_t mask) {
    return hn::And(hn::ShiftRightSame(words, shift), hn::Set(kU32, mask));
  }
  static HWY_INLINE Words nibbles(Words words, int half) { return bits(words, 4 * half, 0x0F0F0F0F); }
  static HWY_INLINE Words with_high_nibbles(Words low, Words high) { return hn::Or(low, hn::ShiftLeft<4>(high)); }
  static HWY_INLINE Words unsigned_bytes(Words words) { return hn::Xor(words, hn::Set(kU32, 0x80808080)); }
  static HWY_INLINE Floats floats_of(Words words) { return hn::ConvertTo(kF32, hn::BitCast(kI32, words)); }
  static HWY_INLINE Floats low_half(Words words) {
    const auto halves = hn::TruncateTo(hn::Rebind<std::uint16_t, decltype(kU32)>(), words);
    return hn::PromoteTo(kF32, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(kU32)>(), halves));
  }
  static HWY_INLINE Floats high_half(Words words) { return low_half(hn::ShiftRight<16>(words)); }

  // The nibbles stay in the file's order, and the inputs are interleaved to match.
  void colibri() {
    const Index bytes = encoding_.element == Element::kInt4 ? group_ / 2 : group_;
    const Index scale_stride = encoding_.scale_offset(1);
    const Words flip = hn::Set(kU32, encoding_.element == Element::kInt8 ? 0x80808080 : 0);
    const std::byte* scales = scales_;
    for (Index at = 0; at < stride_; at += bytes, scales += scale_stride > 4 ? 4 : 0) {
      __builtin_prefetch(scales_ + kLanes * (scale_stride + (scales - scales_)));
      for (Index row = 0; row < kLanes; ++row) std::memcpy(out_ + row * 4, scales + row * scale_stride, 4);
      out_ += kStripStepBytes;
      for (Index part = 0; part < bytes; part += 16) {
        Words words[4];
        read(at + part, words);
        for (const Words word : words) put(hn::Xor(word, flip));
      }
    }
  }

  // A block's first sixteen bytes. They overlap what read() fetches, so they fetch nothing ahead.
  HWY_INLINE void peek(Index at, Words* words) {
    load_transposed([&](Index row) { return rows_ + row * stride_ + at; }, words);
  }

  HWY_INLINE void q8_block(Index at) {
    Words words[8];
    peek(at, words);
    put_floats(low_half(words[0]));
    read(at + 2, words);
    read(at + 18, words + 4);
    for (const Words word : words) put(unsigned_bytes(word));
  }

  template <bool FifthBits, bool HasMinimum>
  HWY_INLINE void small_block(Index at) {
    Words head[4];
    Words words[4];
    peek(at, head);
    const Floats scale = low_half(head[0]);
    put_floats(scale);
    if constexpr (HasMinimum) put_floats(hn::Add(hn::Mul(scale, all(FifthBits ? 0 : 8)), high_half(head[0])));
    read(at + (HasMinimum ? 4 : 2) + (FifthBits ? 4 : 0), words);
    if constexpr (FifthBits) {
      const Words fifth = HasMinimum ? head[1] : hn::Or(hn::ShiftRight<16>(head[0]), hn::ShiftLeft<16>(head[1]));
      for (int i = 0; i < 8; ++i) {
        // The multiplication moves bit k of four to bit 8k.
        const Words spread = bits(hn::Mul(bits(fifth, 4 * i, 15), hn::Set(kU32, 0x00204081)), 0, 0x01010101);
        put(hn::Add(with_high_nibbles(nibbles(words[i % 4], i / 4), spread),
                    hn::Set(kU32, HasMinimum ? 0x80808080 : 0x70707070)));
      }
    } else {
      for (int i = 0; i < 8; i += 2)
        put(with_high_nibbles(nibbles(words[i % 4], i / 4), nibbles(words[i % 4 + 1], i / 4)));
    }
  }

  template <bool FifthBits>
  HWY_INLINE void k_block(Index at) {
    Words head[4];
    Words fifth[8];
    Words words[8];
    read(at, head);
    for (int i = 0; FifthBits && i < 8; i += 4) read(at + 16 + 4 * i, fifth + i);
    const Floats step = low_half(head[0]);
    const Floats least_step = high_half(head[0]);
    for (int group = 0; group < 8; ++group) {
      const int byte = group % 4 * 8;
      const auto six_bits = [&](int which) {
        if (group < 4) return floats_of(bits(head[1 + which], byte, 63));
        return floats_of(with_high_nibbles(bits(head[3], byte + 4 * which, 15), bits(head[1 + which], byte + 6, 3)));
      };
      const Floats scale = hn::Mul(step, six_bits(0));
      put_floats(scale);
      put_floats(hn::Sub(hn::Mul(scale, all(FifthBits ? 0 : 8)), hn::Mul(least_step, six_bits(1))));
      for (int i = 0; group % 2 == 0 && i < 8; i += 4) read(at + (FifthBits ? 48 : 16) + group * 16 + 4 * i, words + i);
      for (int i = 0; i < 8; i += FifthBits ? 1 : 2) {
        if constexpr (FifthBits) {
          put(unsigned_bytes(with_high_nibbles(nibbles(words[i], group % 2), bits(fifth[i], group, 0x01010101))));
        } else {
          put(with_high_nibbles(nibbles(words[i], group % 2), nibbles(words[i + 1], group % 2)));
        }
      }
    }
  }

  HWY_INLINE void q6_block(Index at) {
    Words steps[4];
    read(at + 194, steps);
    const Floats step = high_half(steps[3]);
    read(at + 192, steps);
    for (int half = 0; half < 2; ++half) {
      Words low[16];
      Words high[8];
      for (int i = 0; i < 16; i += 4) read(at + half * 64 + 4 * i, low + i);
      for (int i = 0; i < 8; i += 4) read(at + 128 + half * 32 + 4 * i, high + i);
      for (int i = 0; i < 32; ++i) {
        if (const int group = half * 8 + i / 4; i % 4 == 0) {
          const Ints steps_of_group = hn::BitCast(kI32, hn::ShiftLeftSame(steps[group / 4], 24 - group % 4 * 8));
          put_floats(hn::Mul(step, hn::ConvertTo(kF32, hn::ShiftRight<24>(steps_of_group))));
        }
        const Words codes = with_high_nibbles(nibbles(low[i % 16], i / 16), bits(high[i % 8], i / 8 * 2, 0x03030303));
        put(hn::Add(codes, hn::Set(kU32, 0x60606060)));
      }
    }
  }

  HWY_INLINE void float_block(Index at) {
    Words words[4];
    read(at, words);
    for (int i = 0; i < 4; ++i) {
      if (encoding_.element == Element::kBf16) {
        put(words[i]);
      } else if (encoding_.element == Element::kF16) {
        put_pair(low_half(words[i]), high_half(words[i]));
      } else if (encoding_.element == Element::kFp8) {
        put_fp8(words[i], hn::BitCast(kF32, broadcast_word(kU32, scales_ + at / kFp8Block * 4)));
      } else if (i % 2 == 0) {
        put_pair(hn::BitCast(kF32, words[i]), hn::BitCast(kF32, words[i + 1]));
      }
    }
  }

  // With its exponent one bit down, an E4M3 is an F16 of 1/256 its value.
  HWY_INLINE void put_fp8(Words word, Floats scale) {
    const auto value = [&](int byte) {
      const Words code = bits(word, 8 * byte, 255);
      const Words half = hn::ShiftLeft<7>(hn::Add(code, bits(code, 0, 128)));
      return hn::Mul(low_half(half), hn::Mul(scale, all(256)));
    };
    put_pair(value(0), value(1));
    put_pair(value(2), value(3));
  }

  Encoding encoding_;
  Index group_;
  Index stride_;
  const std::byte* rows_;
  const std::byte* ahead_;
  const std::byte* scales_;
  std::byte* out_;
};

HWY_FLATTEN void repack_whole_strip(const StripLayout& layout, const Encoding& encoding, MatrixBytes matrix,
                                    Index first, std::byte* strip) {
  for (Index lane = 0; lane < kStripWidth; lane += kLanes)
    Repacker(layout, encoding, matrix, first + lane, lane, strip).run();
}

}  // namespace
}  // namespace gloam::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gloam::cpu {
namespace {

// Whole strips of whole groups, read sixteen bytes at a time.
bool suits_vectors(const Encoding& encoding, Index rows) {
  const Index group = encoding.grouping().value_or(Grouping{8, 16}).group;
  return rows % kStripWidth == 0 && encoding.columns % group == 0 &&
         (encoding.element != Element::kInt4 || group % 32 == 0);
}

}  // namespace

HWY_EXPORT(repack_whole_strip);

StripLayout streamed_layout(const Encoding& encoding, Index rows, bool exact) {
  const std::optional<Grouping> grouping = encoding.grouping();
  if (exact || !grouping) return strip_layout(exact ? Precision::kF32 : Precision::kBf16, encoding.columns);
  StripLayout layout = strip_layout(*grouping, encoding.columns);
  layout.interleaved = encoding.element == Element::kInt4 && suits_vectors(encoding, rows);
  return layout;
}

void repack_strip(const StripLayout& layout, const Encoding& encoding, MatrixBytes matrix, Index first, Index rows,
                  std::byte* strip) {
  if (layout.precision != Precision::kF32 && suits_vectors(encoding, rows)) {
    return HWY_DYNAMIC_DISPATCH(repack_whole_strip)(layout, encoding, matrix, first, strip);
  }
  const Index count = std::min(kStripWidth, rows - first);
  std::memset(strip, 0, layout.strip_bytes());
  if (layout.quantized()) return pack_strip(layout, decode_codes(encoding, matrix, first, count), strip);
  std::vector<float> values(count * encoding.columns);
  decode_floats(encoding, matrix, first, values);
  pack_strip(layout, values, strip);
}

}  // namespace gloam::cpu
#endif
