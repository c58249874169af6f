// The slow, obvious twin of each kernel, in double precision.
#pragma once

#include <span>
#include <vector>

#include "graph/operations.h"

namespace gloam::plain {

using Row = std::vector<double>;

double dot(std::span<const float> a, std::span<const float> b);
double activate(Activation activation, double x);
Row normalize(std::span<const float> x, std::span<const float> gain, double epsilon, bool centred);
// One head. `angles` holds the cosines, then the sines.
Row rotate(std::span<const float> x, std::span<const float> angles, Pairing pairing);
// One query, over the first `visible` rows.
Row attend(std::span<const float> query, const Matrix& keys, const Matrix& values, Index visible);

// The values that a kernel sees once they have been stored in a narrower form.
std::vector<float> through_bf16(std::span<const float> values);
std::vector<float> through_int8(std::span<const float> values, Index group, bool bounds_pairs = false,
                                float largest_code = 127);

}  // namespace gloam::plain
