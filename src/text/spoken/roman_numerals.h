// Roman numerals, which must be told from the pronoun I, from initials, and from words such as MIX.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gloam {

// Of a well-formed numeral below 400 in either case, or of one of the characters Ⅰ to Ⅻ and ⅰ to ⅻ.
std::int64_t roman_value(std::string_view numeral);

namespace english {

// "Henry VIII" becomes "Henry the eighth", and "Chapter IV" becomes "Chapter four".
std::string spell_roman_numerals(std::string_view text);

}  // namespace english
}  // namespace gloam
