// Speech decoders can fall into saying one thing for ever.
#pragma once

#include <optional>
#include <span>

#include "base/types.h"

namespace gloam {

// If the tokens end in a loop, the length that keeps what led up to it and one turn of it.
std::optional<Index> length_without_loop(std::span<const TokenId> tokens);

}  // namespace gloam
