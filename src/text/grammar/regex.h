// The regular expressions of JSON Schema, as terms.
#pragma once

#include <optional>

#include "text/grammar/characters.h"

namespace gloam {

// The texts in which the pattern is found. Nothing if it is malformed, or has what no term can hold: back references,
// looking behind, word borders, Unicode properties and flags.
//
// Validators differ on whether \d, \w and \s reach beyond ASCII. These texts match either way.
std::optional<Term> texts_with_pattern(Grammar& grammar, std::string_view pattern, Quoting quoting);

// The pattern of one of JSON Schema's formats, such as "date". Empty for any other.
std::string pattern_of_format(std::string_view format);

}  // namespace gloam
