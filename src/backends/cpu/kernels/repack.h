// Strips from a matrix that lies in memory as it was stored. A streamed expert is not converted as a whole: each strip
// is made just before it is multiplied, while it is in the processor's cache.
#pragma once

#include "backends/cpu/kernels/strip.h"
#include "weights/stored_matrix.h"

namespace gloam::cpu {

// Unless a precision is asked for, codes stay codes and floats become bf16. Codes stay codes at int8 and int4 too.
StripLayout streamed_layout(const Encoding& encoding, Index rows, std::optional<Precision> asked);

// True if repack_strip() only rearranges, which costs about as much as multiplying by one row.
bool repacks_quickly(const StripLayout& layout, const Encoding& encoding, Index rows);

// Fills `strip` from the rows from `first` on. `layout` is streamed_layout()'s.
void repack_strip(const StripLayout& layout, const Encoding& encoding, MatrixBytes matrix, Index first, Index rows,
                  std::byte* strip);

}  // namespace gloam::cpu
