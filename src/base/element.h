// Element types of stored tensors, and the 16-bit floats.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/types.h"

namespace gloam {

enum class Element : std::uint8_t {
  kF32,
  kF16,
  kBf16,
  kU8,
  kFp8,   // E4M3.
  kInt4,  // Colibri's two forms, whose scales lie apart.
  kInt8,
  kQ8_0,  // GGUF's blocks.
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ2K,
  kQ3K,
  kQ4K,
  kQ5K,
  kQ6K,
  kIq4Nl,
  kIq4Xs,
  kIq3S,
  kIq3Xxs,
  kIq2S,
  kIq2Xs,
  kIq2Xxs,
  kIq1M,
  kIq1S,
  kMxfp4,
  kOther,
};

// The upper half of a float.
using Bf16 = std::uint16_t;

inline float from_bf16(Bf16 value) { return std::bit_cast<float>(std::uint32_t{value} << 16); }

// Rounds to nearest, ties to even.
inline Bf16 to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if (value != value) return 0x7FC0;
  return static_cast<Bf16>((bits + 0x7FFF + ((bits >> 16) & 1)) >> 16);
}

inline float from_f16(std::uint16_t value) { return static_cast<float>(std::bit_cast<_Float16>(value)); }
inline std::uint16_t to_f16(float value) { return std::bit_cast<std::uint16_t>(static_cast<_Float16>(value)); }

// How matmuls store their weights, from least to most exact. f16 is for ONNX alone.
enum class Precision : std::uint8_t { kInt4, kInt8, kBf16, kF16, kF32 };

std::string_view name_of(Precision precision);
std::optional<Precision> precision_named(std::string_view name);

}  // namespace gloam
