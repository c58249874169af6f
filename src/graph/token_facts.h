// The token ids that have a meaning outside the graphs. They are read once, and stop rules and exporters take them
// from here.
#pragma once

#include <optional>

#include "base/types.h"

namespace gloam {

struct TokenFacts {
  Tokens eos;  // Any of them ends generation. In the source's order, without repeats.
  std::optional<TokenId> bos;
  std::optional<TokenId> pad;
  std::optional<TokenId> decoder_start;
  std::optional<TokenId> audio_placeholder;
  Tokens of_logits;  // The token that each logit stands for, if the head computes only some.
};

}  // namespace gloam
