// JSON's numbers within bounds, as terms.
#pragma once

#include "text/grammar/grammar.h"
#include "text/tools.h"

namespace gloam {

inline constexpr Index kLargestDivisor = 1000;

struct NumberBound {
  ToolJson value;  // A number.
  bool is_upper;
  bool is_exclusive;
};

// A number has at most 18 digits before its point and 20 after. It may have an exponent only if it has no bounds. With
// a `divisor` above 0, it is a whole multiple of that.
Term json_number(Grammar& grammar, const std::vector<NumberBound>& bounds, Index divisor);

}  // namespace gloam
