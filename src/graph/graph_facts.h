// What is known of one of a model's graphs apart from its operations, and so holds for an exported file of it too.
#pragma once

#include <cstdint>
#include <string>

#include "base/file.h"

namespace gloam {

enum class PrecisionRule : std::uint8_t {
  kChosen,     // The user's.
  kSensitive,  // Integer weights would be heard, so it has an option of its own, and is in floats by default.
  kExact,      // Always F32.
};

struct GraphFacts {
  std::string name;
  fs::path file;  // Where it lies in a package. Empty if ONNX has no form of it.
  PrecisionRule precision = PrecisionRule::kChosen;
  int stage = 0;               // Graphs that take turns token by token share a stage, and are loaded together.
  Index usual_rows = 0;        // Of its first input, for planning memory. 0 for as many as a block of the prompt has.
  bool runs_once = false;      // It is released before the others are loaded, and would not repay packing on disk.
  bool drops_padding = false;  // In ONNX, it takes a mask of its real frames and gives only their rows.
  bool float_head = false;     // In ONNX, its head is F16 where the other weights are integers.
};

}  // namespace gloam
