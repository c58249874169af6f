// Streamed weights are never converted as a whole. Each strip is rearranged, without loss of a code, just before it is
// multiplied and while it is in the processor's cache.
#pragma once

#include "backends/cpu/kernels/strip.h"
#include "weights/stored_matrix.h"

namespace gloam::cpu {

// In the exact mode, strips are F32. Otherwise codes stay codes, and floats become bf16.
StripLayout streamed_layout(const Encoding& encoding, Index rows, bool exact);

// Fills `strip` from the rows from `first` on. `layout` is streamed_layout()'s.
void repack_strip(const StripLayout& layout, const Encoding& encoding, MatrixBytes matrix, Index first, Index rows,
                  std::byte* strip);

}  // namespace gloam::cpu
