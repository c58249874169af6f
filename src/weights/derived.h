// Weights that are made from others. Nothing is computed until rows are read.
#pragma once

#include "weights/weight.h"

namespace gloam {

// Whose row `index` is what `fill` writes.
Weight weight_by_rows(std::string name, Index rows, Index columns,
                      std::function<void(Index index, std::span<float> row)> fill);

Weight rows_of(const Weight& weight, Index first, Index count);
Weight columns_of(const Weight& weight, Index first, Index count);

// The rows of each in turn, and the columns of each in turn.
Weight stacked(std::string name, std::vector<Weight> parts);
Weight joined(std::string name, std::vector<Weight> parts);

// PyTorch's weight norm: each row of `direction`, scaled to its entry of `lengths`.
Weight with_lengths(const Weight& direction, const Weight& lengths);

// A transposed convolution [inputs, kernel * outputs] that makes `stride` rows of each, as an ordinary one of `taps`
// that gives those rows side by side: [stride * outputs, taps * inputs].
Weight as_phases(const Weight& transposed, Index kernel, Index stride, Index taps);

}  // namespace gloam
