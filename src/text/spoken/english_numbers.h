// Numbers in English words.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gloam::english {

// Each takes less than 10^15.
std::string cardinal(std::int64_t number);
std::string ordinal(std::int64_t number);

// As years and times are read: "nineteen oh five".
std::string year(std::int64_t number);

std::string digit_by_digit(std::string_view digits);

// Such as "1,234.5". One that starts with a zero, or is too long for a quantity, goes digit by digit.
std::string number(std::string_view written);

}  // namespace gloam::english
