// Sets of characters, and the terms for the ways of spelling one of them.
#pragma once

#include <functional>

#include "text/grammar/grammar.h"

namespace gloam {

struct CharacterRange {
  char32_t first;
  char32_t last;

  auto operator<=>(const CharacterRange&) const = default;
};

using CharacterSet = std::vector<CharacterRange>;

CharacterSet complement_of(CharacterSet set);

// As plain UTF-8; or inside a JSON string, where any character may be escaped and some must be.
enum class Quoting : bool { kBare, kJson };

Term character_in(Grammar& grammar, const CharacterSet& set, Quoting quoting);
Term any_character(Grammar& grammar, Quoting quoting);

// The numbers from `first` to `last`, written with `places` digits. `digits` gives the term for a range of digits at a
// place, counted from the right.
using DigitTerms = std::function<Term(int place, int first, int last)>;
Term numerals(Grammar& grammar, Index first, Index last, int radix, int places, const DigitTerms& digits);

}  // namespace gloam
