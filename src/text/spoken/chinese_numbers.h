// Numbers in Chinese words.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace gloam::chinese {

// Takes less than 10^16. Ten is 十 and two is 两 only at the start of a number.
std::string cardinal(std::int64_t number, bool starts = true);

// Skips whatever is not a digit. Telephones, rooms and trains say 幺 for one.
std::string digit_by_digit(std::string_view digits, const char* one = "一");

// Such as "1,234.5". One that starts with a zero, or is too long for a quantity, goes digit by digit.
std::string number(std::string_view written);

// Patterns for the start and the end of a whole number, and for what a 2 counts, and so is read 两 before.
inline const std::string kStart = "(?<![0-9.])";
inline const std::string kEnd = R"((?![0-9]|\.[0-9]))";
inline const std::string kCounted =
    "(?:[个位只本件条张次天周岁人名种家台辆份块元米克斤吨升秒倍杯瓶点万亿千项场套篇部首棵双对片间座所句]|年(?!级)|小时|"
    "分钟|公[里斤]|厘米|毫|美元|欧元|英镑)";

}  // namespace gloam::chinese
