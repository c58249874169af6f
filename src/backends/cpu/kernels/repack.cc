#include "backends/cpu/kernels/repack.h"

#include <cstring>

#include "backends/cpu/kernels/blocks.h"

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
        first_scaled_row_(first % encoding.scale_rows),
        out_(strip + lane * 4) {}

  void run() {
    if (encoding_.element == Element::kInt4 || encoding_.element == Element::kInt8) return colibri();
    for (Index at = 0; at < stride_; at += 16) float_block(at);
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
  HWY_INLINE void put_pair(Floats even, Floats odd) {
    put(hn::Or(hn::ShiftRight<16>(rounded_to_bf16(even)), rounded_to_bf16(odd)));
  }

  static HWY_INLINE Words bits(Words words, int shift, std::uint32_t mask) {
    return hn::And(hn::ShiftRightSame(words, shift), hn::Set(kU32, mask));
  }
  static HWY_INLINE Floats high_half(Words words) { return half_of(hn::ShiftRight<16>(words)); }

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

  HWY_INLINE void float_block(Index at) {
    Words words[4];
    read(at, words);
    if (encoding_.element == Element::kFp8 && at == next_scaled_column_) {
      for (Index row = 0; row < kLanes; ++row)
        fp8_scales_[row] = encoding_.scale_at(scales_, first_scaled_row_ + row, at);
      next_scaled_column_ += encoding_.scale_columns;
    }
    for (int i = 0; i < 4; ++i) {
      if (encoding_.element == Element::kBf16) {
        put(words[i]);
      } else if (encoding_.element == Element::kF16) {
        put_pair(half_of(words[i]), high_half(words[i]));
      } else if (encoding_.element == Element::kFp8) {
        put_fp8(words[i], hn::LoadU(kF32, fp8_scales_));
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
      return hn::Mul(half_of(half), hn::Mul(scale, all(256)));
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
  Index first_scaled_row_;
  Index next_scaled_column_ = 0;
  float fp8_scales_[kLanes] = {};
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

StripLayout streamed_layout(const Encoding& encoding, Index rows, std::optional<Precision> asked) {
  const std::optional<Grouping> grouping = encoding.grouping();
  if (!grouping || asked > Precision::kInt8) return strip_layout(asked.value_or(Precision::kBf16), encoding.columns);
  if (const BlockType* type = block_type_of(encoding.element)) return strip_layout(*type, encoding.columns);
  StripLayout layout = strip_layout(*grouping, encoding.columns);
  layout.interleaved = encoding.element == Element::kInt4 && suits_vectors(encoding, rows);
  return layout;
}

bool repacks_quickly(const StripLayout& layout, const Encoding& encoding, Index rows) {
  return layout.blocks != nullptr ||
         (suits_vectors(encoding, rows) && layout == streamed_layout(encoding, rows, std::nullopt));
}

void repack_strip(const StripLayout& layout, const Encoding& encoding, MatrixBytes matrix, Index first, Index rows,
                  std::byte* strip) {
  const Index count = std::min(kStripWidth, rows - first);
  if (layout.blocks != nullptr) return pack_blocks(layout, matrix.data + first * encoding.row_bytes(), count, strip);
  if (repacks_quickly(layout, encoding, rows))
    return HWY_DYNAMIC_DISPATCH(repack_whole_strip)(layout, encoding, matrix, first, strip);
  std::memset(strip, 0, layout.strip_bytes());
  if (layout.quantized() && !layout.spread)
    return pack_strip(layout, decode_codes(encoding, matrix, first, count), strip);
  std::vector<float> values(count * encoding.columns);
  decode_floats(encoding, matrix, first, values);
  pack_strip(layout, values, strip);
}

}  // namespace gloam::cpu
#endif
