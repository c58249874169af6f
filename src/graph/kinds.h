// The variants of operations that kernels must know too.
#pragma once

#include <cstdint>

namespace gloam {

enum class Activation : std::uint8_t { kNone, kGelu, kGeluTanh, kSilu, kRelu, kElu, kMish, kTanh };

// Which two channels of a head a rotation mixes: k with k + pairs, or 2k with 2k + 1.
enum class Pairing : std::uint8_t { kHalves, kAdjacent };

}  // namespace gloam
