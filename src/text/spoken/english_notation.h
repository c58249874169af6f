// The notation of mathematics and of programs, in English words.
#pragma once

#include <string>
#include <string_view>

namespace gloam::english {

// Leaves the digits, and the signs that the reading of numbers depends on: + - = % and the currencies.
std::string spell_notation(std::string_view text);

}  // namespace gloam::english
