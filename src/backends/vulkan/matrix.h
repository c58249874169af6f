// How a weight matrix lies on the device. Each row is whole in itself, and padded to 16 bytes:
//   f32, bf16       the weights, padded with zeros to whole runs of 16
//   codes           signed bytes, or nibbles of which a word's low four come first; then a float scale and offset for
//                   each group
//   GGUF's blocks   the words of each block, and then the two spare bytes of each. So they are as small as in the file
// gloam's own int8 and int4 are the blocks Q8_0 and Q4_0, or Q5_0 for a sensitive matrix. The IQ types and MXFP4 are
// widened to codes of a byte.
#pragma once

#include "backends/vulkan/stream.h"
#include "base/thread_pool.h"

namespace gloam::vulkan {

// In the order of shaders/weights.glsl.
enum class Format : std::uint8_t {
  kF32,
  kBf16,
  kCodes4,
  kCodes8,
  kQ8_0,
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ2K,
  kQ3K,
  kQ4K,
  kQ5K,
  kQ6K,
};

struct MatrixLayout {
  // Weights that came quantized keep their codes, unless floats are asked for.
  MatrixLayout(const Weight& weight, Precision precision, bool is_sensitive = false);

  Index row_bytes() const;
  bool is_quantized() const { return format > Format::kBf16; }
  bool operator==(const MatrixLayout&) const = default;

  Format format = Format::kF32;
  Index columns;
  Index group = 0;  // For codes.
};

// With a `gated` matrix, the rows of the two take turns.
void upload_matrix(Stream& stream, const MatrixLayout& layout, const Weight& weight, const Weight* gated,
                   const Region& target, ThreadPool& pool);

}  // namespace gloam::vulkan
