#include "text/spoken/chinese_numbers.h"

#include <array>

#include "text/spoken/rules.h"

namespace gloam::chinese {
namespace {

constexpr std::array kDigits = {"零", "一", "二", "三", "四", "五", "六", "七", "八", "九"};
constexpr std::array<std::pair<std::int64_t, const char*>, 5> kScales = {
    {{100'000'000, "亿"}, {10'000, "万"}, {1000, "千"}, {100, "百"}, {10, "十"}}};
constexpr std::size_t kMostDigits = 16;
constexpr std::size_t kMostUngroupedDigits = 10;

}  // namespace

std::string digit_by_digit(std::string_view digits, const char* one) {
  std::string words;
  for (const char digit : digits_in(digits)) words += digit == '1' ? one : kDigits.at(digit - '0');
  return words;
}

std::string cardinal(std::int64_t number, bool starts) {
  for (const auto& [scale, name] : kScales) {
    if (number < scale) continue;
    const std::int64_t count = number / scale;
    const std::int64_t rest = number % scale;
    std::string words = count == 2 && scale >= 1000 && starts ? "两"
                        : count == 1 && scale == 10 && starts ? ""
                                                              : cardinal(count, starts);
    words += name;
    return rest == 0 ? words : words + (rest < scale / 10 ? "零" : "") + cardinal(rest, false);
  }
  return kDigits.at(number);
}

std::string number(std::string_view written) {
  const std::size_t point = written.find('.');
  const std::string whole = digits_in(written.substr(0, point));
  const std::size_t most =
      written.find(',') != std::string_view::npos || whole.ends_with("000") ? kMostDigits : kMostUngroupedDigits;
  std::string words = whole.starts_with('0') || whole.size() > most ? digit_by_digit(whole) : cardinal(value_of(whole));
  return point == std::string_view::npos ? words : words + "点" + digit_by_digit(written.substr(point));
}

}  // namespace gloam::chinese
