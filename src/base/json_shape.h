// A look at a JSON text that takes no memory, before anything is built from it.
#pragma once

#include <string>
#include <string_view>

#include "base/types.h"

namespace gloam {

inline constexpr Index kMaxJsonValues = 4'000'000;  // The largest tokenizers have under half as many.

// Why a text is not JSON of a modest shape, as the rest of a sentence. Empty if it is.
std::string fault_in_json(std::string_view text, Index most_keys = kMaxJsonValues, Index most_values = kMaxJsonValues);

}  // namespace gloam
