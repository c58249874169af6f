// English abbreviations, many of which mean one thing before a name and another after it.
#pragma once

#include <string>
#include <string_view>

namespace gloam::english {

// An abbreviation keeps its full stop only where that ends the sentence too.
std::string spell_abbreviations(std::string_view text);

}  // namespace gloam::english
